// Writes the Chrome trace. Each stream is one track, on which launches are nested inside their
// calls.
#include "tools/profile/Reports.h"

#include <fmt/ranges.h>

namespace kiln {

std::string profileAsTrace(const ProfileResult &result) {
  const pef::ProgramT &program = result.program;
  std::vector<std::string> events;
  for (const TimedCall &call : result.measurement.medianStep().calls) {
    auto add = [&](const std::string &name, const char *category, double start, double seconds,
                   const OrderedJson &arguments) {
      events.push_back(formatJson({{"name", name},
                                   {"cat", category},
                                   {"ph", "X"},
                                   {"pid", 0},
                                   {"tid", call.streamIndex},
                                   {"ts", 1e6 * start},
                                   {"dur", 1e6 * seconds},
                                   {"args", arguments}}));
    };
    const pef::EntryPointT &entry = *program.entry_points[call.shape.entry];
    OrderedJson rows;
    for (size_t space = 0; space < program.spaces.size(); ++space)
      rows[program.spaces[space]->name] = call.shape.rows[space];
    add(entry.name, "call", call.start, call.end() - call.start,
        {{"rows", rows}, {"shared", call.shape.usesAllThreads}});

    double start = call.start;
    for (size_t i = 0; i < entry.launches.size(); start += call.seconds[i++]) {
      const pef::LaunchT &launch = *entry.launches[i];
      if (isSkipped(launch, call.shape))
        continue;
      LaunchCost cost = costOf(program, launch, call.shape);
      add(ownersOf(launch).front(), stageNames[fmt::underlying(stageOf(entry, launch))], start,
          call.seconds[i],
          {{"kernel", launch.collective ? EnumNameCollectiveKind(launch.collective->kind)
                                        : program.kernels[launch.kernel]->name},
           {"modules", launch.modules},
           {"flops", cost.flops},
           {"row_bytes", cost.rowBytes},
           {"weight_bytes", cost.weightBytes},
           {"state_bytes", cost.stateBytes}});
    }
  }
  return fmt::format("{{\"displayTimeUnit\": \"ms\", \"traceEvents\": [\n{}\n]}}\n",
                     fmt::join(events, ",\n"));
}

} // namespace kiln
