// A slot is free again once every rank has summed the chunk that it held.
#include "runtime/mesh/SharedMemoryAllReduce.h"

#include <algorithm>
#include <functional>

namespace kiln {

void SharedMemoryAllReduce::start(const float *terms, float *sums, size_t count) {
  for (size_t first = 0; first < count; first += Ring::slotElements)
    pieces.push_back({terms + first, sums + first, std::min(Ring::slotElements, count - first)});
}

bool SharedMemoryAllReduce::publishNext() {
  uint64_t number = own.published;
  if (number - own.summed == pieces.size() ||
      std::ranges::any_of(rings, [&](Ring &ring) { return ring.summed + Ring::slots <= number; }))
    return false;
  const Piece &piece = pieces[number - own.summed];
  std::copy_n(piece.terms, piece.count, own.pieces[number % Ring::slots]);
  ++own.published;
  return true;
}

bool SharedMemoryAllReduce::sumNext() {
  uint64_t number = own.summed;
  if (std::ranges::any_of(rings, [&](Ring &ring) { return ring.published <= number; }))
    return false;
  const Piece &piece = pieces.front();
  const float *partial = rings.front().pieces[number % Ring::slots];
  for (Ring &ring : rings.subspan(1)) {
    std::transform(partial, partial + piece.count, ring.pieces[number % Ring::slots], piece.sums,
                   std::plus());
    partial = piece.sums;
  }
  pieces.pop_front();
  ++own.summed;
  return true;
}

bool SharedMemoryAllReduce::advance() {
  while (publishNext() || sumNext()) {
  }
  return pieces.empty();
}

} // namespace kiln
