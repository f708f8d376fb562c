// A slot is free again once every rank has summed the chunk that it held.
#include "runtime/mesh/SharedMemoryAllReduce.h"

#include <algorithm>
#include <functional>

namespace kiln {

void SharedMemoryAllReduce::start(const float *input, float *output, size_t count) {
  for (size_t first = 0; first < count; first += Ring::slotElements)
    chunks.push_back({input + first, output + first, std::min(Ring::slotElements, count - first)});
}

bool SharedMemoryAllReduce::publishNext() {
  uint64_t number = own.published;
  if (number - own.summed == chunks.size() ||
      std::ranges::any_of(rings, [&](Ring &ring) { return ring.summed + Ring::slots <= number; }))
    return false;
  const Chunk &chunk = chunks[number - own.summed];
  std::copy_n(chunk.input, chunk.count, own.chunks[number % Ring::slots]);
  ++own.published;
  return true;
}

bool SharedMemoryAllReduce::sumNext() {
  uint64_t number = own.summed;
  if (std::ranges::any_of(rings, [&](Ring &ring) { return ring.published <= number; }))
    return false;
  const Chunk &chunk = chunks.front();
  const float *partial = rings.front().chunks[number % Ring::slots];
  for (Ring &ring : rings.subspan(1)) {
    std::transform(partial, partial + chunk.count, ring.chunks[number % Ring::slots], chunk.output,
                   std::plus());
    partial = chunk.output;
  }
  chunks.pop_front();
  ++own.summed;
  return true;
}

bool SharedMemoryAllReduce::advance() {
  while (publishNext() || sumNext()) {
  }
  return chunks.empty();
}

} // namespace kiln
