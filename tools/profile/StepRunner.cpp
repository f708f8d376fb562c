// Steps run through the same code as `kiln run`.
#include "tools/profile/StepRunner.h"

#include "runtime/device/Pages.h"
#include "runtime/engine/Decoder.h"
#include "runtime/train/Step.h"
#include "runtime/train/TwoPassStep.h"
#include "tools/profile/Machine.h"
#include "tools/profile/StepPlan.h"
#include "tools/profile/Stopwatch.h"

namespace kiln {

static uint64_t startWatchingMemory() {
  resetPeakResident();
  return residentBytes();
}

static Artifact &profilable(Artifact &artifact, const RunOptions &options) {
  requireLaunchCosts(artifact.program(), artifact.path().string());
  requireMatchingFlags(artifact.program(), options);
  return artifact;
}

/// The loader leaves the token embedding table on disk, but a long run touches most of its rows.
/// Paging it in makes the measured memory representative.
static void pageIn(std::span<const std::byte> bytes) {
  for (size_t i = 0, page = systemPageBytes(); i < bytes.size(); i += page) [[maybe_unused]]
    std::byte touched = static_cast<const volatile std::byte &>(bytes[i]);
}

StepRunner::StepRunner(const RunOptions &given, std::optional<size_t> batchSize,
                       const Workload *workload)
    : residentBefore(startWatchingMemory()), options(given), file(options.artifact),
      size(profiledBatchSize(program(), batchSize)),
      model(profilable(file, options), options,
            /*withTokenizer=*/!workload && Workload::isGiven(options) &&
                options.inputTensors.empty()),
      samples(workload ? *workload : Workload::of(model, options, size)),
      batch(samples.batch(size * mesh().replicas())) {
  for (const Example &example : batch)
    model.feed().check(example.sequence);
  if (pef::isTraining(program()))
    mesh().commitMemory();
  else if (!pef::isCuda(program()))
    pageIn(mesh().device().weights());
  if (pef::isCuda(program()))
    runStep();
  else
    tasks = countTasks(mesh().device(), [this] { runStep(); });
  added = std::max(peakResidentBytes(), residentBefore) - residentBefore;
}

void StepRunner::train() {
  Stepper stepper(mesh(), {.batchLoss = computeProbeLoss});
  stepper.accumulate(batch, {options.seed, updates}, /*scale=*/1);
  stepper.update({}, /*learningRate=*/0, ++updates, /*scale=*/1);
}

void StepRunner::infer() {
  auto next = batch.begin();
  model.forward().run([&](bool) -> std::optional<Job> {
    if (next == batch.end())
      return std::nullopt;
    return Job{{next++->sequence}, [](Outputs) {}};
  });
}

void StepRunner::decode() {
  Decoder decoder(model);
  for (size_t first = 0; first < batch.size(); first += decoder.slots()) {
    std::vector<Sequence> windows;
    for (size_t i = first; i < std::min(batch.size(), first + decoder.slots()); ++i)
      windows.push_back(batch[i].sequence);
    const std::vector<std::vector<int32_t>> tokens(windows.size(), {0});
    decoder.start(std::move(windows));
    for (size_t left = decodedTokens(program()); left > 0; --left)
      decoder.extend(tokens);
  }
}

void StepRunner::takeStep() {
  if (pef::isTraining(program()))
    train();
  else if (hasDecoder(program()))
    decode();
  else
    infer();
}

double StepRunner::runStep() {
  Stopwatch watch;
  takeStep();
  return lastSeconds = watch.seconds();
}

TimedStep StepRunner::timeStep() {
  return recordStep(mesh().device(), [this] { takeStep(); });
}

void StepRunner::rewarm() {
  // Refilling the last-level cache takes about a millisecond, which is negligible for a longer
  // step.
  constexpr double shortStep = 0.1;
  if (lastSeconds < shortStep)
    runStep();
}

} // namespace kiln
