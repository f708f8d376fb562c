// A fused launch is attributed to its root op, so a matmul's module is also charged for the
// epilogue.
#include "tools/profile/Attribution.h"

#include <algorithm>
#include <numeric>

namespace kiln {

Stage stageOf(const pef::EntryPointT &entry, const pef::LaunchT &launch) {
  if (launch.collective)
    return Stage::Communication;
  if (entry.role == pef::EntryRole::Update)
    return Stage::Optimizer;
  return launch.work->is_backward ? Stage::Backward : Stage::Forward;
}

Usage &Usage::operator+=(const Usage &other) {
  std::ranges::transform(stageSeconds, other.stageSeconds, stageSeconds.begin(), std::plus());
  flops += other.flops;
  bytes += other.bytes;
  launches += other.launches;
  arithmeticSeconds += other.arithmeticSeconds;
  rooflineSeconds += other.rooflineSeconds;
  arithmeticBoundSeconds += other.arithmeticBoundSeconds;
  return *this;
}

double Usage::seconds() const {
  return std::accumulate(stageSeconds.begin(), stageSeconds.end(), 0.0);
}

const char *Usage::bound() const {
  double waiting = secondsIn(Stage::Communication);
  double memory = seconds() - waiting - arithmeticBoundSeconds;
  if (waiting > std::max(memory, arithmeticBoundSeconds))
    return "communication";
  return arithmeticBoundSeconds > memory ? "arithmetic" : "memory";
}

std::vector<std::string> ownersOf(const pef::LaunchT &launch) {
  auto count = launch.work ? launch.work->owners : std::ssize(launch.modules);
  std::vector<std::string> owners(launch.modules.begin(), launch.modules.begin() + count);
  // The loss, the global gradient norm and similar ops belong to the root module, whose path is
  // empty.
  if (owners.empty())
    owners.emplace_back();
  std::ranges::replace(owners, "", "(model)");
  return owners;
}

/// The usage of one execution of a launch, scaled by `weight`.
static Usage usageOfLaunch(const pef::LaunchT &launch, Stage stage, const LaunchCost &cost,
                           double seconds, const RooflinePeaks &peaks, double weight) {
  Usage usage{.flops = weight * cost.flops, .launches = weight};
  usage.stageSeconds[static_cast<size_t>(stage)] = weight * seconds;
  if (launch.collective)
    return usage;
  auto timeAt = [](double amount, double rate) { return rate > 0 ? amount / rate : 0; };
  usage.bytes = weight * cost.bytes();
  usage.arithmeticSeconds = timeAt(usage.flops, peaks.flopsIn(precisionOf(launch)));
  usage.rooflineSeconds = std::max(usage.arithmeticSeconds, timeAt(usage.bytes, peaks.bytes));
  if (cost.flops > 0 && usage.rooflineSeconds == usage.arithmeticSeconds)
    usage.arithmeticBoundSeconds = weight * seconds;
  return usage;
}

std::vector<Attribution> attributeSteps(const pef::ProgramT &program,
                                        std::span<const TimedStep> steps,
                                        const RooflinePeaks &peaks) {
  std::vector<const TimedCall *> calls;
  std::vector<size_t> entries;
  for (const TimedStep &step : steps)
    for (const TimedCall &call : step.calls) {
      calls.push_back(&call);
      if (std::ranges::count(entries, call.shape.entry) == 0)
        entries.push_back(call.shape.entry);
    }

  std::vector<Attribution> attributions;
  for (size_t entry : entries) {
    const pef::EntryPointT &point = *program.entry_points[entry];
    for (size_t index = 0; index < point.launches.size(); ++index) {
      const pef::LaunchT &launch = *point.launches[index];
      std::vector<std::string> owners = ownersOf(launch);
      Stage stage = stageOf(point, launch);
      double weight = 1.0 / static_cast<double>(steps.size() * owners.size());
      Usage usage;
      for (const TimedCall *call : calls)
        if (call->shape.entry == entry && !isSkipped(launch, call->shape))
          usage += usageOfLaunch(launch, stage, costOf(program, launch, call->shape),
                                 call->seconds[index] * call->wallFraction, peaks, weight);
      for (size_t i = 0; usage.seconds() > 0 && i < owners.size(); ++i)
        attributions.push_back({std::move(owners[i]), &launch, stage, usage});
    }
  }
  return attributions;
}

Usage sumUsage(std::span<const Attribution> attributions,
               const std::function<bool(const Attribution &)> &filter) {
  Usage sum;
  for (const Attribution &attribution : attributions)
    if (!filter || filter(attribution))
      sum += attribution.usage;
  return sum;
}

std::vector<AttributionGroup>
groupAttributions(std::span<const Attribution> attributions,
                  const std::function<std::string(const Attribution &)> &keyOf) {
  std::vector<AttributionGroup> groups;
  std::map<std::string, size_t> indices;
  for (const Attribution &attribution : attributions) {
    auto [index, isNew] = indices.emplace(keyOf(attribution), groups.size());
    if (isNew)
      groups.push_back({index->first, &attribution});
    groups[index->second].usage += attribution.usage;
  }
  return groups;
}

std::string wildcardLayers(std::string_view path) {
  std::string pattern;
  for (size_t start = 0; start <= path.size();) {
    std::string_view part = path.substr(start, path.find('.', start) - start);
    bool isNumber = !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
    pattern.append(start > 0 ? "." : "").append(isNumber ? "*" : part);
    start += part.size() + 1;
  }
  return pattern;
}

} // namespace kiln
