// Uses MPI's non-blocking calls alone, because its blocking ones spin without end.
#include "runtime/mesh/MpiGroup.h"

#include "runtime/base/Error.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <memory>
#include <thread>

namespace kiln {

enum MessageTag { LengthTag, BodyTag, SignalTag };

/// MPI takes a buffer of its own for each reduction that is under way. With few and small ones,
/// those stay in the cache and are used again, where a model's worth would be paged in each step.
static constexpr size_t maxPieceBytes = 512 << 10, maxPiecesUnderWay = 4;

template <typename T>
static void inPieces(T *data, size_t count, auto start) {
  constexpr size_t piece = maxPieceBytes / sizeof(T);
  for (size_t first = 0; first < count; first += piece)
    start(data + first, static_cast<int>(std::min(piece, count - first)));
}

static int shareCount(size_t count) {
  if (count > INT_MAX)
    throw failure("a rank's share of {} elements is more than MPI can count; use more ranks",
                  count);
  return static_cast<int>(count);
}

MpiGroup::MpiGroup(OpenMpi::Handle handle) : handle(handle) {
  mpi.commSize(handle, &count);
  mpi.commRank(handle, &place);
}

MpiGroup MpiGroup::split(int color) const {
  OpenMpi::Handle part = nullptr;
  mpi.commSplit(handle, color, place, &part);
  return MpiGroup(part);
}

MpiGroup MpiGroup::neighbours() const {
  OpenMpi::Handle part = nullptr;
  mpi.commSplitType(handle, OpenMpi::sharedMemory, place, mpi.noInfo, &part);
  return MpiGroup(part);
}

void MpiGroup::shareMemory() {
  using Ring = SharedSums::Ring;
  if (count < 2 || count > SharedSums::maxRanks || neighbours().size() != count)
    return;
  // The window lasts as long as the process, and has one offset in its page on every rank.
  size_t needed = count * sizeof(Ring);
  auto bytes = static_cast<std::ptrdiff_t>(place == 0 ? needed + alignof(Ring) : 0);
  OpenMpi::Handle window = nullptr;
  void *start = nullptr;
  int unit = 1;
  mpi.winAllocateShared(bytes, unit, mpi.noInfo, handle, &start, &window);
  mpi.winSharedQuery(window, /*rank=*/0, &bytes, &unit, &start);
  auto room = static_cast<size_t>(bytes);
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
  inPieces(sums, count, [&](float *piece, int size) {
    const void *own = terms == sums ? OpenMpi::inPlace() : terms + (piece - sums);
    queued.emplace_back([=, this] {
      mpi.iallreduce(own, piece, size, mpi.float32, mpi.sum, handle, newRequest());
    });
  });
}

void MpiGroup::startAllGather(const float *share, float *shares, size_t count) {
  int size = shareCount(count);
  if (size > 0)
    queued.emplace_back([=, this] {
      mpi.iallgather(share, size, mpi.float32, shares, size, mpi.float32, handle, newRequest());
    });
}

void MpiGroup::startReduceScatter(const float *shares, float *share, size_t count) {
  if (int size = shareCount(count); size > 0)
    queued.emplace_back([=, this] {
      mpi.ireduceScatterBlock(shares, share, size, mpi.float32, mpi.sum, handle, newRequest());
    });
}

void MpiGroup::poll() {
  if (sharedSums)
    sharedSums->advance();
  int done = 1;
  if (!requests.empty())
    mpi.testall(static_cast<int>(requests.size()), requests.data(), &done, nullptr);
  if (!done)
    return;
  requests.clear();
  for (; !queued.empty() && requests.size() < maxPiecesUnderWay; queued.pop_front())
    queued.front()();
}

void MpiGroup::wait() {
  for (poll(); !requests.empty() || (sharedSums && !sharedSums->advance()); poll())
    std::this_thread::yield();
}

void MpiGroup::copyRows(const float *from, size_t fromStride, float *to, size_t toStride,
                        size_t rows, size_t count) {
  for (size_t row = 0; row < rows; ++row)
    std::copy_n(from + row * fromStride, count, to + row * toStride);
}

void MpiGroup::broadcast(std::span<std::byte> bytes) {
  inPieces(bytes.data(), bytes.size(), [&](std::byte *piece, int size) {
    mpi.ibcast(piece, size, mpi.byte, /*root=*/0, handle, newRequest());
  });
  wait();
}

void MpiGroup::send(int to, std::span<const std::byte> message) {
  uint64_t length = message.size();
  mpi.isend(&length, sizeof length, mpi.byte, to, LengthTag, handle, newRequest());
  inPieces(message.data(), length, [&](const std::byte *piece, int size) {
    mpi.isend(piece, size, mpi.byte, to, BodyTag, handle, newRequest());
  });
  wait();
}

std::vector<std::byte> MpiGroup::receive(int from) {
  using namespace std::chrono_literals;
  uint64_t length = 0;
  mpi.irecv(&length, sizeof length, mpi.byte, from, LengthTag, handle, newRequest());
  // Sleeping for a sixty-fourth of the wait so far adds as little to it.
  auto start = std::chrono::steady_clock::now();
  for (poll(); !requests.empty(); poll()) {
    std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (waited < 2ms)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 64, 1ms));
  }
  std::vector<std::byte> message(length);
  inPieces(message.data(), length, [&](std::byte *piece, int size) {
    mpi.irecv(piece, size, mpi.byte, from, BodyTag, handle, newRequest());
  });
  wait();
  return message;
}

void MpiGroup::signal(int to) {
  mpi.isend(nullptr, 0, mpi.byte, to, SignalTag, handle, newRequest());
  wait();
}

bool MpiGroup::isSignalled() const {
  int found = 0;
  mpi.iprobe(OpenMpi::anySource, SignalTag, handle, &found, nullptr);
  return found != 0;
}

} // namespace kiln
