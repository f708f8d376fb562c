// Each trial takes seconds to compile and measure. A change is therefore proposed only if the
// profile shows time that it could save, and the memory plan shows that it can fit.
#include "tools/tune/SearchSpace.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/pef/Provenance.h"
#include "tools/profile/PairedTiming.h"
#include "tools/profile/StepPlan.h"

#include <unistd.h>

namespace kiln {

/// The saving of a new token budget, net of the recomputation needed to stay within
/// `memory_budget`. Only training can recompute, so in inference a budget that does not fit saves
/// nothing.
static double savingWithinMemory(const ProfileResult &result, const Advice &change) {
  const pef::ProgramT &program = result.program;
  Json limit = recordedValue(program.provenance->settings, "compiler.memory_budget");
  OrderedJson::json_pointer tokens("/compiler/token_budget");
  if (!limit.is_string() || !change.decisions.contains(tokens))
    return change.saving;
  auto arena = static_cast<double>(program.arena_bytes);
  double needed = arena * change.decisions[tokens].get<double>() / limitsOf(program).rows;
  double available = static_cast<double>(parseByteSize(limit.get<std::string>()).value_or(0)) -
                     static_cast<double>(pef::memoryUse(program, 1)) + arena;
  if (needed <= available)
    return change.saving;
  double forward = result.total.secondsIn(Stage::Forward) / result.total.seconds();
  return pef::isTraining(program) ? change.saving - forward * (1 - available / needed) : 0;
}

std::vector<Advice> advisedChanges(const ProfileResult &result,
                                   std::span<const std::string> precisions) {
  std::vector<Advice> changes = adviseOn(result, ThroughputGain::noiseFloor);
  std::erase_if(changes, [](const Advice &change) {
    return change.decisions.is_null() || change.effect != Advice::SameResults;
  });
  if (size_t twice = 2 * limitsOf(result.program).rows; result.model && twice < rowsOfBatch(result))
    changes.push_back(adviseOnTokenBudget(result, twice));
  std::erase_if(changes, [&](const Advice &change) {
    return savingWithinMemory(result, change) < ThroughputGain::noiseFloor;
  });
  // A narrower precision halves the memory traffic even if the CPU has no native instructions for
  // it.
  for (const std::string &precision : precisions)
    if (precisionsIn(*result.program.provenance) != std::set{precision})
      changes.push_back(adviseOnPrecision(result, precision));
  std::ranges::sort(changes, std::greater(), &Advice::saving);
  return changes;
}

std::vector<Advice> speculativeChanges(const ProfileResult &result) {
  const pef::ProgramT &program = result.program;
  std::vector<Advice> changes;
  if (!result.model)
    return changes;
  // Fewer rows per call keep the activations in cache, and may avoid recomputation.
  size_t rows = std::min(rowsOfBatch(result), limitsOf(program).rows);
  for (size_t budget = rows / 2;
       budget >= std::max<size_t>(program.model->max_seq_length, rows / 8); budget /= 2) {
    Advice change = adviseOnTokenBudget(result, budget);
    if (double belowPeak = 1 - result.total.fractionOfPeak(); change.saving > -belowPeak / 4)
      changes.push_back(std::move(change));
  }
  // Training repacks a weight for each use, which does not pay off with few rows.
  constexpr double heavyPacking = 0.1;
  const std::vector<std::string> all{"**"};
  if (result.fractionOf([](const Attribution &attribution) {
        return kindOf(*attribution.launch) == pef::WorkKind::Pack;
      }) > heavyPacking)
    changes.push_back(
        {"Leave the weights unpacked", "", 0, rulesWithSetting(all, "layout", "row_major")});
  return changes;
}

static bool isInGroup(const Attribution &attribution, const ShapeGroup &group) {
  return kindOf(*attribution.launch) == pef::WorkKind::Matmul &&
         std::ranges::count(group, wildcardLayers(attribution.module)) > 0;
}

double secondsInGroup(std::span<const Attribution> attributions, const ShapeGroup &group) {
  return sumUsage(attributions, [&](auto &attribution) { return isInGroup(attribution, group); })
      .seconds();
}

std::vector<ShapeGroup> shapeGroupsToTune(const ProfileResult &result) {
  const pef::ProgramT &program = result.program;
  std::map<std::vector<int64_t>, std::set<std::string>> byShape;
  for (const auto &module : program.provenance->modules)
    if (result.model && pef::findSetting(module->settings, "tile")) {
      const pef::ParameterT *weight = pef::findNamed(program.parameters, module->path + ".weight");
      byShape[weight ? weight->shape : std::vector<int64_t>()].insert(wildcardLayers(module->path));
    }
  std::vector<ShapeGroup> groups;
  for (const auto &[shape, patterns] : byShape) {
    ShapeGroup group(patterns.begin(), patterns.end());
    Usage usage = sumUsage(result.attributions, [&](auto &one) { return isInGroup(one, group); });
    if (usage.seconds() - usage.rooflineSeconds >=
        ThroughputGain::noiseFloor * result.total.seconds())
      groups.push_back(std::move(group));
  }
  return groups;
}

std::vector<OrderedJson> candidateBlockSizes() {
  constexpr long assumedCache = 512 << 10, panelWidth = 64;
  long cache = std::max(::sysconf(_SC_LEVEL2_CACHE_SIZE), 0L);
  std::multimap<double, OrderedJson> byTraffic;
  // These sizes are multiples of every target's microkernel shape.
  for (int rows : {48, 96, 144, 192, 288, 384})
    for (int columns : {192, 384, 768, 1536})
      for (int depth : {128, 256, 384, 768}) {
        // A task's working set is its input rows, its accumulators and two weight panels. The
        // traffic per multiply-add comes from fetching weights and copying input rows from memory,
        // and from passes over the accumulators in cache.
        long workingSet = 4 * (long{rows} * (depth + columns) + 2 * panelWidth * depth);
        if (workingSet <= (cache ? cache : assumedCache))
          byTraffic.emplace(1.0 / rows + 2.0 / columns + 0.5 / depth,
                            OrderedJson{{"rows", rows}, {"columns", columns}, {"depth", depth}});
      }
  std::vector<OrderedJson> candidates;
  for (auto &[traffic, blockSizes] : byTraffic)
    candidates.push_back(std::move(blockSizes));
  return candidates;
}

Advice blockSizeChange(std::span<const ShapeGroup> groups, const OrderedJson &blockSizes) {
  std::vector<std::string> patterns;
  for (const ShapeGroup &group : groups)
    patterns.insert(patterns.end(), group.begin(), group.end());
  return {fmt::format("Use cache blocks of {} x {} x {} for {} weight shape(s)",
                      blockSizes["rows"].dump(), blockSizes["columns"].dump(),
                      blockSizes["depth"].dump(), groups.size()),
          "", 0, rulesWithSetting(patterns, "tile", blockSizes)};
}

} // namespace kiln
