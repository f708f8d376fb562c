// Uses only MPI's non-blocking calls, because its blocking calls busy-wait indefinitely.
#include "runtime/mesh/MpiGroup.h"

#include "runtime/base/Error.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <memory>
#include <thread>

namespace kiln {

enum MessageTag { LengthTag, BodyTag, SignalTag };

/// MPI allocates a buffer for each reduction in flight. A few small buffers stay in cache and are
/// reused, whereas buffers for a whole model would be paged in at every step.
static constexpr size_t maxPieceBytes = 512 << 10, maxPiecesUnderWay = 4;

template <typename T>
static void inPieces(T *data, size_t count, auto start) {
  constexpr size_t piece = maxPieceBytes / sizeof(T);
  for (size_t first = 0; first < count; first += piece)
    start(std::span(data + first, std::min(piece, count - first)));
}

static int shareCount(size_t count) {
  if (count > INT_MAX)
    throw failure("a rank's share of {} elements is more than MPI can count; use more ranks",
                  count);
  return static_cast<int>(count);
}

MpiGroup::MpiGroup(std::unique_ptr<MpiCommunicator> communicator)
    : mpi(std::move(communicator)), count(mpi->size()), place(mpi->rank()) {}

MpiGroup MpiGroup::split(int color) const { return MpiGroup(mpi->split(color)); }

MpiGroup MpiGroup::neighbours() const { return MpiGroup(mpi->splitByMachine()); }

void MpiGroup::shareMemory() {
  using Ring = SharedMemoryAllReduce::Ring;
  if (count < 2 || count > SharedMemoryAllReduce::maxRanks || neighbours().size() != count)
    return;
  // The window lives as long as the process, and has the same offset within its page on every rank.
  size_t needed = count * sizeof(Ring);
  std::span<std::byte> window = mpi->allocateShared(needed + alignof(Ring));
  void *start = window.data();
  size_t room = window.size();
  std::span rings(static_cast<Ring *>(std::align(alignof(Ring), needed, start, room)), count);
  if (place == 0)
    std::uninitialized_value_construct(rings.begin(), rings.end());
  std::byte ready{};
  broadcast({&ready, 1});
  sharedSums.emplace(rings, place);
}

void MpiGroup::startAllReduce(const float *terms, float *sums, size_t count) {
  if (sharedSums)
    return sharedSums->start(terms, sums, count);
  inPieces(sums, count, [&](std::span<float> piece) {
    const float *own = terms + (piece.data() - sums);
    queued.emplace_back(
        [=, this] { mpi->startAllReduce(own, piece.data(), static_cast<int>(piece.size())); });
  });
}

void MpiGroup::startAllGather(const float *share, float *shares, size_t count) {
  if (int size = shareCount(count); size > 0)
    queued.emplace_back([=, this] { mpi->startAllGather(share, shares, size); });
}

void MpiGroup::startReduceScatter(const float *shares, float *share, size_t count) {
  if (int size = shareCount(count); size > 0)
    queued.emplace_back([=, this] { mpi->startReduceScatter(shares, share, size); });
}

void MpiGroup::poll() {
  if (sharedSums)
    sharedSums->advance();
  mpi->test();
  if (mpi->pending() > 0)
    return;
  for (; !queued.empty() && mpi->pending() < maxPiecesUnderWay; queued.pop_front())
    queued.front()();
}

void MpiGroup::wait() {
  for (poll(); mpi->pending() > 0 || (sharedSums && !sharedSums->advance()); poll())
    std::this_thread::yield();
}

void MpiGroup::copyRows(const float *from, size_t fromStride, float *to, size_t toStride,
                        size_t rows, size_t count) {
  for (size_t row = 0; row < rows; ++row)
    std::copy_n(from + row * fromStride, count, to + row * toStride);
}

void MpiGroup::broadcast(std::span<std::byte> bytes) {
  inPieces(bytes.data(), bytes.size(), [&](auto piece) { mpi->startBroadcast(piece); });
  wait();
}

void MpiGroup::send(int to, std::span<const std::byte> message) {
  uint64_t length = message.size();
  mpi->startSend(std::as_bytes(std::span(&length, 1)), to, LengthTag);
  inPieces(message.data(), length, [&](auto piece) { mpi->startSend(piece, to, BodyTag); });
  wait();
}

std::vector<std::byte> MpiGroup::receive(int from) {
  using namespace std::chrono_literals;
  uint64_t length = 0;
  mpi->startReceive(std::as_writable_bytes(std::span(&length, 1)), from, LengthTag);
  // Sleeping for 1/64 of the time waited so far adds at most that fraction to the latency.
  auto start = std::chrono::steady_clock::now();
  for (poll(); mpi->pending() > 0; poll()) {
    std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (waited < 2ms)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 64, 1ms));
  }
  std::vector<std::byte> message(length);
  inPieces(message.data(), length, [&](auto piece) { mpi->startReceive(piece, from, BodyTag); });
  wait();
  return message;
}

void MpiGroup::signal(int to) {
  mpi->startSend({}, to, SignalTag);
  wait();
}

bool MpiGroup::isSignalled() const { return mpi->probe(SignalTag); }

} // namespace kiln
