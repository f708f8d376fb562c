// Sums and tabulates launch times.
#include "runtime/device/KernelTimes.h"

#include <fmt/format.h>

#include <algorithm>

namespace kiln {

KernelTimes::KernelTimes(const pef::ProgramT &program) : totals(program.kernels.size()) {
  for (size_t i = 0; i < totals.size(); ++i)
    totals[i].name = program.kernels[i]->name;
}

void KernelTimes::add(size_t kernel, std::chrono::nanoseconds elapsed) {
  totals[kernel].nanoseconds += elapsed.count();
  ++totals[kernel].launches;
}

std::string KernelTimes::table() const {
  std::vector<const Total *> rows;
  double sum = 0;
  for (const Total &total : totals) {
    sum += total.nanoseconds;
    if (total.launches > 0)
      rows.push_back(&total);
  }
  std::ranges::sort(rows, std::greater(), [](const Total *row) { return row->nanoseconds.load(); });
  std::string text = "time per kernel\n    total ms percent  launches   mean us  kernel";
  for (const Total *row : rows) {
    double time = row->nanoseconds;
    text += fmt::format("\n{:12.2f} {:6.1f}% {:9} {:9.1f}  {}", time / 1e6, 100 * time / sum,
                        row->launches.load(), time / 1e3 / row->launches, row->name);
  }
  return text;
}

} // namespace kiln
