// There are 16 buckets between consecutive powers of two, but never closer than the 16 rows of a
// tensor core operation.
#include "runtime/device/cuda/Buckets.h"

#include "runtime/pef/Format.h"

#include <algorithm>
#include <bit>
#include <set>

namespace kiln {

static int64_t bucketOf(uint64_t count) {
  return pef::alignUp(count, std::max<uint64_t>(16, std::bit_floor(count) / 16));
}

std::vector<int64_t> filledRows(const pef::ProgramT &program, std::span<const int64_t> counts) {
  std::vector<int64_t> filled;
  for (size_t i = 0; i < counts.size(); ++i) {
    const pef::RowSpaceT &space = *program.spaces[i];
    // A window's size follows from its parent's bucket, so windows add no buckets.
    int64_t rows = space.parent < 0 ? bucketOf(counts[i])
                                    : std::min<int64_t>(bucketOf(counts[space.parent]),
                                                        program.spaces[space.parent]->bound) -
                                          space.first_row;
    filled.push_back(std::max<int64_t>(1, std::min<int64_t>(rows, space.bound)));
  }
  return filled;
}

std::vector<size_t> spacesOf(const pef::EntryPointT &entry, const pef::ProgramT &program) {
  std::set<int64_t> spaces;
  for (const auto &launch : entry.launches) {
    spaces.insert(launch->skip_if_empty);
    for (const pef::Extent &extent : launch->grid)
      spaces.insert(extent.space());
    for (const pef::Argument &argument : launch->arguments)
      if (argument.kind() == pef::ArgumentKind::Buffer)
        spaces.insert(program.buffers[argument.value()]->space);
  }
  return {spaces.lower_bound(0), spaces.end()};
}

} // namespace kiln
