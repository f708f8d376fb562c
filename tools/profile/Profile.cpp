// Measures the machine's peaks, times the artifact's steps, and then makes the requested
// predictions.
#include "tools/profile/Profile.h"

#include "runtime/device/Cores.h"
#include "runtime/io/model/SignatureDescription.h"
#include "runtime/mesh/World.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/pef/Sharding.h"
#include "tools/profile/Energy.h"
#include "tools/profile/report/Assets.h"

namespace kiln {

DeviceTable loadDeviceTable(const std::filesystem::path &path) {
  constexpr uint64_t maxTableBytes = 1 << 20;
  if (path.empty())
    return DeviceTable::parse(builtInDeviceTable(), "the built-in device table");
  return DeviceTable::parse(readFile(path, "device table", maxTableBytes), path.string());
}

Machine machineFor(const pef::ProgramT &program, const RunOptions &options,
                   const DeviceTable &table) {
  if (pef::isCuda(program)) {
    std::string name = firstGpuName();
    const GpuSpec *gpu = table.recognize(name);
    return {.name = name.empty() ? "a GPU" : name,
            .memoryBytes = gpu ? gpu->memoryBytes : 0,
            .peaks = gpu ? gpu->peaks : RooflinePeaks()};
  }
  int threads = options.resources.threads;
  if (threads == 0)
    threads = options.world ? options.world->cores() : availableCores();
  return measureMachine(threads, program.weights_bytes + program.state_bytes);
}

Profile::Profile(const ProfileOptions &options)
    : artifact(options.run.artifact), batchSize(profiledBatchSize(program(), options.batchSize)),
      table(loadDeviceTable(options.deviceTable)) {
  requireRunnable(artifact);
  requireLaunchCosts(program(), artifact.path().string());
  requireMatchingFlags(program(), options.run);
  validateOptions(options);
  for (bool hasBf16 : {false, true})
    if (options.compileForGpu && !pef::isCuda(program()))
      gpuPlans[hasBf16] =
          std::async(std::launch::deferred, options.compileForGpu, std::cref(artifact), hasBf16);
  if (options.measure.steps == 0)
    predictionOnlyWorkload = Workload::synthetic(program(), options.run, 1);
  else
    measure(options);
  predict(options);
}

void Profile::validateOptions(const ProfileOptions &options) const {
  bool measures = options.measure.steps != 0, asksForGpus = options.samples || !measures;
  for (const std::string &name : options.devices) {
    if (name == hostDevice && (!measures || pef::isCuda(program())))
      throw badInput("--predict_device host needs steps that are measured on this CPU");
    if (name != hostDevice && name != "all")
      table.gpu(name);
    asksForGpus |= name != hostDevice;
  }
  for (const std::string &name : options.instances)
    table.instance(name);
  if (!options.instances.empty() && !options.samples)
    throw badInput("--predict_instance needs --predict_samples N, the number of samples to "
                   "estimate the cost of");
  if (!measures && (!options.baseline.empty() || Workload::isGiven(options.run)))
    throw badInput("a baseline and real input need measured steps, and this profile has none");
  if (pef::rankCount(program()) > 1 && (asksForGpus || !options.deviceCounts.empty()))
    throw badInput(
        "'{}' is for {}, so only its batch can be predicted; for other devices and "
        "meshes, profile it as one rank:\n  {}",
        artifact.path().string(), pef::formatMesh(program()),
        compileCommand(
            program(),
            {{"tensor_parallel"}, {"data_parallel"}, {"world_size"}, {"shard_optimizer"}}));

  std::optional<SignalLayout> layout = SignalLayout::of(*program().model);
  size_t longest = program().model->max_seq_length;
  size_t shortest = layout && layout->kind() != pef::SignalKind::Waveform ? longest : 1;
  for (const BatchChoice &batch : options.batches)
    if (batch.tokens && (*batch.tokens < shortest || *batch.tokens > longest))
      throw badInput("--predict_batch asks for {} tokens, but '{}' takes {} to {}", *batch.tokens,
                     artifact.path().string(), shortest, longest);
}

static void requireComparable(const Artifact &artifact, const Artifact &baseline) {
  const pef::ProgramT &first = artifact.program(), &second = baseline.program();
  auto work = [](const pef::ProgramT &program) {
    const pef::ModelT &model = *program.model;
    Json inputs = pef::isBareModule(model) ? describeSignature(*model.signature)["inputs"] : Json();
    return std::tuple(inputs, pef::isTraining(program), pef::isCuda(program), model.task,
                      model.family, model.vocabulary_size);
  };
  if (work(first) != work(second))
    throw badInput("--baseline '{}' must have the family, vocabulary, task and phase of '{}', and "
                   "run on the same kind of device",
                   baseline.path().string(), artifact.path().string());
  if (pef::rankCount(first) > 1 || pef::rankCount(second) > 1)
    throw badInput("--baseline compares artifacts of one rank; profile each mesh separately");
}

void Profile::measure(const ProfileOptions &options) {
  RunOptions other = options.run;
  other.artifact = options.baseline;
  other.maxSeqLength = options.run.maxSeqLength.value_or(program().model->max_seq_length);
  if (!options.baseline.empty())
    requireComparable(artifact, Artifact(options.baseline));

  Machine machine = machineFor(program(), options.run, table);
  uint64_t atStart = residentBytes();
  std::vector<StepRunner *> runners{&runner.emplace(options.run, batchSize)};
  if (!options.baseline.empty())
    runners.push_back(&baselineRunner.emplace(other, batchSize, &runner->workload()));
  std::vector<Measurement> measurements = measureSteps(runners, options.measure);
  uint64_t peak = baselineRunner ? atStart + runner->addedBytes() : peakResidentBytes();
  if (!pef::isCuda(program()))
    remeasurePeakFlops(machine);
  result.emplace(*runner, machine, std::move(measurements.front()), peak);
  if (baselineRunner)
    baseline.emplace(*baselineRunner, machine, std::move(measurements.back()),
                     atStart + baselineRunner->addedBytes());
  advice = adviseOn(*result);
}

Predictor Profile::predictor() const {
  auto gpuPlan = [this](const GpuSpec &gpu) -> const pef::ProgramT & {
    auto plan = gpuPlans.find(gpu.peaks.flops.contains("bf16"));
    return plan != gpuPlans.end() && plan->second.get() ? plan->second.get()->program() : program();
  };
  return {program(), gpuPlan, workload(), table,
          result && result->model ? &*result->model : nullptr};
}

void Profile::predict(const ProfileOptions &options) {
  Predictor predictor = this->predictor();
  std::vector<BatchChoice> batches = options.batches;
  if (batches.empty())
    batches = {{batchSize}};
  std::vector<uint32_t> counts = options.deviceCounts;
  if (counts.empty())
    counts = {1};
  std::vector<std::string> devices;
  for (const std::string &name : options.devices)
    if (name == "all")
      std::ranges::copy(predictor.deviceNames(), std::back_inserter(devices));
    else
      devices.push_back(name == hostDevice ? name : table.gpu(name).name);
  if (devices.empty() && (!options.batches.empty() || !options.deviceCounts.empty() || !result))
    devices =
        result && result->model ? std::vector{std::string(hostDevice)} : predictor.deviceNames();

  for (const std::string &device : devices) {
    capacities.push_back(predictor.capacity(device));
    for (uint32_t count : counts)
      for (const BatchChoice &batch : batches)
        predictions.push_back(predictor.predict(device, batch, count));
  }
  if (!options.samples)
    return;
  std::vector<CloudInstance> instances;
  instances.reserve(options.instances.size());
  for (const std::string &name : options.instances)
    instances.push_back(table.instance(name));
  for (const CloudInstance &instance : instances.empty() ? table.instances : instances)
    for (const BatchChoice &batch : batches)
      prices.push_back(predictor.price(instance, batch, *options.samples));
  std::ranges::sort(prices, {}, [](const PricedRun &run) {
    return std::pair(!run.prediction.step.fits, run.dollars());
  });
}

} // namespace kiln
