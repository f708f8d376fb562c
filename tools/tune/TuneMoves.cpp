// A compile and a measurement take seconds, so a change is tried only if the profile shows time
// that it could save, and the plan shows that it can fit.
#include "tools/tune/TuneMoves.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/pef/Provenance.h"
#include "tools/profile/PairedTiming.h"
#include "tools/profile/StepPlan.h"

#include <unistd.h>

namespace kiln {

/// What a token budget saves once `memory_budget` has been met. The compiler recomputes layers to
/// meet it, which only training can.
static double savingWithinMemory(const Findings &findings, const Advice &move) {
  const pef::ProgramT &program = findings.program;
  Json limit = recordedValue(program.provenance->settings, "compiler.memory_budget");
  OrderedJson::json_pointer tokens("/compiler/token_budget");
  if (!limit.is_string() || !move.decisions.contains(tokens))
    return move.saving;
  auto arena = static_cast<double>(program.arena_bytes);
  double needed = arena * move.decisions[tokens].get<double>() / limitsOf(program).rows;
  double room = static_cast<double>(parseByteSize(limit.get<std::string>()).value_or(0)) -
                static_cast<double>(pef::memoryUse(program, 1)) + arena;
  if (needed <= room)
    return move.saving;
  double forward = findings.total.secondsIn(Stage::Forward) / findings.total.seconds();
  return pef::isTraining(program) ? move.saving - forward * (1 - room / needed) : 0;
}

std::vector<Advice> advisedMoves(const Findings &findings,
                                 std::span<const std::string> precisions) {
  std::vector<Advice> moves = adviseOn(findings, Gain::leastReal);
  std::erase_if(moves, [](const Advice &move) {
    return move.decisions.is_null() || move.effect != Advice::SameResults;
  });
  if (size_t twice = 2 * limitsOf(findings.program).rows;
      findings.model && twice < rowsOfBatch(findings))
    moves.push_back(adviseOnTokenBudget(findings, twice));
  std::erase_if(moves, [&](const Advice &move) {
    return savingWithinMemory(findings, move) < Gain::leastReal;
  });
  // Even without arithmetic of its own, a narrower precision halves the traffic.
  for (const std::string &precision : precisions)
    if (precisionsIn(*findings.program.provenance) != std::set{precision})
      moves.push_back(adviseOnPrecision(findings, precision));
  std::ranges::sort(moves, std::greater(), &Advice::saving);
  return moves;
}

std::vector<Advice> speculativeMoves(const Findings &findings) {
  const pef::ProgramT &program = findings.program;
  std::vector<Advice> moves;
  if (!findings.model)
    return moves;
  // Fewer rows keep the activations in the caches, and may spare recomputation.
  size_t rows = std::min(rowsOfBatch(findings), limitsOf(program).rows);
  for (size_t budget = rows / 2;
       budget >= std::max<size_t>(program.model->max_seq_length, rows / 8); budget /= 2) {
    Advice move = adviseOnTokenBudget(findings, budget);
    if (double unreached = 1 - findings.total.shareOfPeak(); move.saving > -unreached / 4)
      moves.push_back(std::move(move));
  }
  // Training packs a weight for each use, which few rows do not repay.
  constexpr double heavyPacking = 0.1;
  const std::vector<std::string> all{"**"};
  if (findings.shareOf([](const Booking &booking) {
        return kindOf(*booking.launch) == pef::WorkKind::Pack;
      }) > heavyPacking)
    moves.push_back(
        {"Leave the weights unpacked", "", 0, rulesSetting(all, "layout", "row_major")});
  return moves;
}

static bool isInGroup(const Booking &booking, const TileGroup &group) {
  return kindOf(*booking.launch) == pef::WorkKind::Matmul &&
         std::ranges::count(group, foldLayers(booking.module)) > 0;
}

double secondsInGroup(std::span<const Booking> bookings, const TileGroup &group) {
  return sumBookings(bookings, [&](auto &booking) { return isInGroup(booking, group); }).seconds();
}

std::vector<TileGroup> tileGroups(const Findings &findings) {
  const pef::ProgramT &program = findings.program;
  std::map<std::vector<int64_t>, std::set<std::string>> byShape;
  for (const auto &module : program.provenance->modules)
    if (findings.model && pef::findSetting(module->settings, "tile")) {
      const pef::ParameterT *weight = pef::findNamed(program.parameters, module->path + ".weight");
      byShape[weight ? weight->shape : std::vector<int64_t>()].insert(foldLayers(module->path));
    }
  std::vector<TileGroup> groups;
  for (const auto &[shape, patterns] : byShape) {
    TileGroup group(patterns.begin(), patterns.end());
    Usage usage = sumBookings(findings.bookings, [&](auto &one) { return isInGroup(one, group); });
    if (usage.seconds() - usage.roofSeconds >= Gain::leastReal * findings.total.seconds())
      groups.push_back(std::move(group));
  }
  return groups;
}

std::vector<OrderedJson> candidateTiles() {
  constexpr long assumedCache = 512 << 10, panelWidth = 64;
  long cache = std::max(::sysconf(_SC_LEVEL2_CACHE_SIZE), 0L);
  std::multimap<double, OrderedJson> byTraffic;
  // Every target's register tile divides these.
  for (int rows : {48, 96, 144, 192, 288, 384})
    for (int columns : {192, 384, 768, 1536})
      for (int depth : {128, 256, 384, 768}) {
        // A task holds its rows, its sums, and two panels of weights. For each multiply-add it
        // fetches weights and copies rows from far away, and passes over its sums nearby.
        long held = 4 * (long{rows} * (depth + columns) + 2 * panelWidth * depth);
        if (held <= (cache ? cache : assumedCache))
          byTraffic.emplace(1.0 / rows + 2.0 / columns + 0.5 / depth,
                            OrderedJson{{"rows", rows}, {"columns", columns}, {"depth", depth}});
      }
  std::vector<OrderedJson> tiles;
  for (auto &[traffic, tile] : byTraffic)
    tiles.push_back(std::move(tile));
  return tiles;
}

Advice tileMove(std::span<const TileGroup> groups, const OrderedJson &tile) {
  std::vector<std::string> patterns;
  for (const TileGroup &group : groups)
    patterns.insert(patterns.end(), group.begin(), group.end());
  return {fmt::format("Tile {} x {} x {} for {} shape(s) of weights", tile["rows"].dump(),
                      tile["columns"].dump(), tile["depth"].dump(), groups.size()),
          "", 0, rulesSetting(patterns, "tile", tile)};
}

} // namespace kiln
