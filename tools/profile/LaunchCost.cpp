// An artifact records each launch's cost for full row spaces. These functions scale it to the rows
// of an actual call.
#include "tools/profile/LaunchCost.h"

#include "runtime/base/Error.h"
#include "runtime/pef/CompileCommand.h"

#include <algorithm>
#include <utility>

namespace kiln {

void requireLaunchCosts(const pef::ProgramT &program, std::string_view source) {
  for (const auto &entry : program.entry_points)
    for (const auto &launch : entry->launches)
      if (!launch->collective && !(launch->work && launch->cost))
        throw badInput("'{}' is from an earlier release, which did not record the launch costs "
                       "that profiling needs; recompile it with\n  {}",
                       source, compileCommand(program));
}

bool isSkipped(const pef::LaunchT &launch, const CallShape &call) {
  return launch.skip_if_empty >= 0 && call.rows[launch.skip_if_empty] == 0;
}

pef::WorkKind kindOf(const pef::LaunchT &launch) {
  return launch.work ? launch.work->kind : pef::WorkKind::Rows;
}

std::string precisionOf(const pef::LaunchT &launch) {
  return launch.work ? launch.work->precision : "";
}

static double boundOfSpace(const pef::ProgramT &program, int32_t space) {
  return space < 0 ? 1 : std::max(program.spaces[space]->bound, 1U);
}

static double fillFraction(const pef::ProgramT &program, int32_t space, const CallShape &call) {
  return space < 0 ? 1 : static_cast<double>(call.rows[space]) / boundOfSpace(program, space);
}

double bytesInCall(const pef::ProgramT &program, const pef::BufferT &buffer,
                   const CallShape &call) {
  return static_cast<double>(buffer.size) * fillFraction(program, buffer.space, call);
}

/// The sequences of a per-sequence row space are taken to have equally many rows.
static double pairsInSpace(const pef::ProgramT &program, int space, const CallShape &call) {
  std::optional<size_t> sequences = pef::findSpace(program, pef::InputSize::Sequences);
  if (space < 0 || !program.spaces[space]->per_sequence || !sequences)
    return static_cast<double>(call.pairs);
  auto rows = static_cast<double>(call.rows[space]);
  return rows * rows / static_cast<double>(std::max<int64_t>(call.rows[*sequences], 1));
}

static double flopsInCall(const pef::ProgramT &program, const pef::LaunchT &launch,
                          const CallShape &call) {
  if (!launch.work)
    return 0;
  const pef::WorkT &work = *launch.work;
  if (work.keys == 0)
    return launch.cost->flops() * fillFraction(program, work.space, call);
  double pairs = pairsInSpace(program, work.space, call) * (work.is_causal ? 0.5 : 1);
  if (work.window_keys > 0 && work.space >= 0)
    pairs = std::min(pairs, static_cast<double>(call.rows[work.space]) * work.window_keys);
  return launch.cost->flops() * pairs / (boundOfSpace(program, work.space) * work.keys);
}

static const pef::Lookup *findLookup(const pef::LaunchT &launch, size_t argument) {
  if (!launch.work)
    return nullptr;
  auto found = std::ranges::find(launch.work->lookups, argument, &pef::Lookup::argument);
  return found == launch.work->lookups.end() ? nullptr : &*found;
}

LaunchCost costOf(const pef::ProgramT &program, const pef::LaunchT &launch, const CallShape &call,
                  std::optional<double> operandBytes) {
  LaunchCost cost{.flops = flopsInCall(program, launch, call)};
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    if (launch.arguments[i].kind() != pef::ArgumentKind::Buffer)
      continue;
    const pef::BufferT &buffer = *program.buffers[launch.arguments[i].value()];
    double bytes = bytesInCall(program, buffer, call);
    if (const pef::Lookup *lookup = findLookup(launch, i)) {
      cost.rowBytes +=
          std::min(bytes, lookup->bytes() * fillFraction(program, lookup->space(), call));
    } else if (buffer.storage == pef::Storage::State) {
      cost.stateBytes += bytes;
    } else {
      if (auto size = static_cast<double>(pef::elementBytes(buffer.type));
          operandBytes && kindOf(launch) != pef::WorkKind::Rows)
        bytes *= *operandBytes / size;
      (buffer.space < 0 ? cost.weightBytes : cost.rowBytes) += bytes;
    }
  }
  return cost;
}

} // namespace kiln
