// Writes the JSON report. Every object with figures has a `source` of "measured" or "predicted".
#include "runtime/pef/Sharding.h"
#include "tools/profile/ProfileResult.h"
#include "tools/profile/Reports.h"
#include "tools/profile/StepPlan.h"

namespace kiln {

std::string formatJson(const OrderedJson &json, int indent) {
  return json.dump(indent, ' ', false, OrderedJson::error_handler_t::replace);
}

template <typename T>
static OrderedJson orNull(const std::optional<T> &value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

template <typename Items, typename Describe>
static OrderedJson listOfJson(const Items &items, const Describe &describe) {
  OrderedJson list = OrderedJson::array();
  for (const auto &item : items)
    list.push_back(describe(item));
  return list;
}

static OrderedJson withUsage(OrderedJson json, const Usage &usage) {
  json["ms"] = 1e3 * usage.seconds();
  json["flops"] = std::llround(usage.flops);
  json["bytes"] = std::llround(usage.bytes);
  for (size_t stage = 0; stage < stageNames.size(); ++stage)
    json[std::string(stageNames[stage]) + "_ms"] = 1e3 * usage.stageSeconds[stage];
  json["share_of_peak"] =
      usage.rooflineSeconds > 0 ? OrderedJson(usage.fractionOfPeak()) : OrderedJson();
  json["bound"] = usage.bound();
  json["arithmetic_bound_ms"] = 1e3 * usage.arithmeticBoundSeconds;
  return json;
}

static OrderedJson machineAsJson(const ProfileResult &result) {
  const Machine &machine = result.machine;
  return {{"name", machine.name},
          {"threads", machine.threads},
          {"memory_bytes", machine.memoryBytes},
          {"peak_flops", machine.peaks.flops},
          {"peak_bytes_per_second", machine.peaks.bytes},
          {"source", result.model ? "measured" : "device table"}};
}

static OrderedJson memoryAsJson(const ProfileResult &result) {
  const MemoryBreakdown &parts = result.memory;
  return {{"weights", parts.weights},
          {"gradients", parts.gradients},
          {"optimizer", parts.optimizer},
          {"caches", parts.caches},
          {"activations", parts.activations},
          {"runtime", parts.runtime},
          {"source", result.model ? "measured" : "predicted"}};
}

/// Lists one entry per kernel, module and stage, summed over the layers.
static OrderedJson operationsAsJson(const ProfileResult &result) {
  auto kernelOf = [&](const Attribution &attribution) {
    return attribution.launch->collective
               ? "collective"
               : result.program.kernels[attribution.launch->kernel]->name;
  };
  auto keyOf = [&](const Attribution &attribution) {
    return fmt::format("{} {} {}", wildcardLayers(attribution.module),
                       fmt::underlying(attribution.stage), kernelOf(attribution));
  };
  constexpr std::array kindNames{"rows", "matmul", "attention", "pack"};
  return listOfJson(groupAttributions(result.attributions, keyOf),
                    [&](const AttributionGroup &group) {
                      const Attribution &first = *group.first;
                      return withUsage({{"name", wildcardLayers(first.module)},
                                        {"stage", stageNames[fmt::underlying(first.stage)]},
                                        {"kind", kindNames[fmt::underlying(kindOf(*first.launch))]},
                                        {"kernel", kernelOf(first)},
                                        {"precision", precisionOf(*first.launch)},
                                        {"launches", group.usage.launches}},
                                       group.usage);
                    });
}

static OrderedJson scalingAsJson(const ProfileResult &result) {
  OrderedJson all = OrderedJson::array();
  for (size_t i = 0; i < modelledCores.size() && !result.scaling.launches.empty(); ++i)
    all.push_back(
        {{"cores", modelledCores[i]},
         {"source", "modelled"},
         {"efficiency", result.scaling.total.efficiency(i)},
         {"launches", listOfJson(result.scaling.launches, [&](const LaunchScaling &launch) {
            const Attribution &first = *launch.first;
            return OrderedJson{{"name", first.module},
                               {"stage", stageNames[fmt::underlying(first.stage)]},
                               {"kernel", result.program.kernels[first.launch->kernel]->name},
                               {"ms", 1e3 * launch.time.seconds},
                               {"tasks", launch.tasks[i]},
                               {"efficiency", launch.time.efficiency(i)}};
          })}});
  return all;
}

static OrderedJson resultAsJson(const ProfileResult &result) {
  const Measurement &measurement = result.measurement;
  double step = measurement.stepSeconds;
  OrderedJson energy;
  if (measurement.joules)
    energy = {{"joules_per_step", *measurement.joules},
              {"watts", *measurement.joules / step},
              {"counters", measurement.energySource},
              {"source", "measured"}};
  return {{"source", "measured"},
          {"samples_per_second", result.samplesPerSecond()},
          {"step_ms", 1e3 * step},
          {"peak_memory_bytes", result.peakBytes},
          {"steps", measurement.count},
          {"fastest_step_ms", 1e3 * measurement.fastest},
          {"slowest_step_ms", 1e3 * measurement.slowest},
          {"overhead", orNull(measurement.overhead)},
          {"share_of_peak_flops", result.total.arithmeticSeconds / step},
          {"memory", memoryAsJson(result)},
          {"energy", energy},
          {"machine", machineAsJson(result)},
          {"total", withUsage({}, result.total)},
          {"modules", listOfJson(groupAttributions(result.attributions, &Attribution::module),
                                 [](const AttributionGroup &group) {
                                   return withUsage({{"name", group.key}}, group.usage);
                                 })},
          {"operations", operationsAsJson(result)},
          {"scaling", scalingAsJson(result)}};
}

static OrderedJson baselineAsJson(const ProfileResult &baseline, const ProfileResult &result) {
  BaselineComparison comparison(baseline, result);
  return {{"artifact", baseline.path},
          {"source", "measured"},
          {"samples_per_second", baseline.samplesPerSecond()},
          {"step_ms", 1e3 * baseline.measurement.stepSeconds},
          {"peak_memory_bytes", baseline.peakBytes},
          {"speedup", comparison.speedup},
          {"changed_share", comparison.changedFraction},
          {"modules", listOfJson(comparison.modules, [](const ModuleChange &change) {
             return OrderedJson{{"name", change.module},
                                {"baseline_ms", 1e3 * change.before.seconds()},
                                {"ms", 1e3 * change.after.seconds()},
                                {"other_work", change.workDiffers}};
           })}};
}

OrderedJson predictionAsJson(const Prediction &prediction) {
  const StepEstimate &step = prediction.step;
  return {{"device", prediction.device},
          {"devices", prediction.devices},
          {"machines", step.machines},
          {"batch_size", prediction.batchSize},
          {"sequence_length", prediction.sequenceLength},
          {"samples_per_second", prediction.samplesPerSecond},
          {"step_ms", 1e3 * step.stepSeconds},
          {"communication_ms", 1e3 * step.communicationSeconds},
          {"peak_memory_bytes", step.peakBytes},
          {"token_budget", step.tokenBudget},
          {"fits", step.fits},
          {"source", "predicted"}};
}

OrderedJson capacityAsJson(const DeviceCapacity &capacity) {
  return {
      {"name", capacity.name},
      {"precision", capacity.precision.empty() ? OrderedJson() : OrderedJson(capacity.precision)},
      {"memory_bytes", capacity.memoryBytes},
      {"largest_batch", orNull(capacity.largestBatch)},
      {"calibrated", capacity.isCalibrated},
      {"source", "predicted"}};
}

static OrderedJson priceAsJson(const PricedRun &run) {
  OrderedJson json{{"instance", run.instance.name},
                   {"samples", run.samples},
                   {"seconds", run.seconds()},
                   {"usd", run.dollars()},
                   {"usd_per_hour", run.instance.dollarsPerHour},
                   {"price_date", run.instance.date}};
  json.update(predictionAsJson(run.prediction));
  return json;
}

static OrderedJson adviceAsJson(const Advice &advice) {
  OrderedJson decisions;
  if (!advice.decisions.is_null()) {
    decisions["version"] = 1;
    decisions.update(advice.decisions);
  }
  constexpr std::array effects{"none", "rounding", "training"};
  return {{"title", advice.title},   {"reason", advice.reason},
          {"saving", advice.saving}, {"changes", effects[advice.effect]},
          {"decisions", decisions},  {"command", advice.command},
          {"source", "predicted"}};
}

OrderedJson profileAsJson(const Profile &profile) {
  const pef::ProgramT &program = profile.program();
  OrderedJson json{{"artifact", profile.artifact.path().string()},
                   {"model", program.model->source},
                   {"architecture", program.model->architecture},
                   {"task", program.model->task},
                   {"phase", pef::isTraining(program) ? "train" : "inference"},
                   {"target", program.target->name},
                   {"ranks", pef::rankCount(program)},
                   {"token_budget", limitsOf(program).rows},
                   {"input", profile.workload().source()},
                   {"batch_size", profile.batchSize},
                   {"sequence_length", meanLength(profile.workload().shapes(profile.batchSize))}};
  if (profile.result)
    json.update(resultAsJson(*profile.result));
  if (profile.baseline)
    json["baseline"] = baselineAsJson(*profile.baseline, *profile.result);
  json["predictions"] = listOfJson(profile.predictions, predictionAsJson);
  json["devices"] = listOfJson(profile.capacities, capacityAsJson);
  json["costs"] = listOfJson(profile.prices, priceAsJson);
  json["advice"] = listOfJson(profile.advice, adviceAsJson);
  return json;
}

} // namespace kiln
