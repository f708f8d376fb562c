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
static constexpr size_t maxChunkBytes = 512 << 10, maxChunksInFlight = 4;

template <typename T>
static void inChunks(T *data, size_t count, auto start) {
  constexpr size_t chunk = maxChunkBytes / sizeof(T);
  for (size_t first = 0; first < count; first += chunk)
    start(std::span(data + first, std::min(chunk, count - first)));
}

static int toMpiCount(size_t count) {
  if (count > INT_MAX)
    throw failure("a shard of {} elements exceeds MPI's count limit; use more ranks", count);
  return static_cast<int>(count);
}

MpiGroup::MpiGroup(std::unique_ptr<MpiCommunicator> communicator)
    : mpi(std::move(communicator)), count(mpi->size()), ownRank(mpi->rank()) {}

MpiGroup MpiGroup::split(int color) const { return MpiGroup(mpi->split(color)); }

MpiGroup MpiGroup::localGroup() const { return MpiGroup(mpi->splitByMachine()); }

void MpiGroup::enableSharedMemory() {
  using Ring = SharedMemoryAllReduce::Ring;
  if (count < 2 || count > SharedMemoryAllReduce::maxRanks || localGroup().size() != count)
    return;
  // The window lives as long as the process, and has the same offset within its page on every rank.
  size_t needed = count * sizeof(Ring);
  std::span<std::byte> window = mpi->allocateShared(needed + alignof(Ring));
  void *start = window.data();
  size_t room = window.size();
  std::span rings(static_cast<Ring *>(std::align(alignof(Ring), needed, start, room)), count);
  if (ownRank == 0)
    std::uninitialized_value_construct(rings.begin(), rings.end());
  std::byte ready{};
  broadcast({&ready, 1});
  sharedAllReduce.emplace(rings, ownRank);
}

/// The artifact's verifier lets only GPUs exchange other types.
static std::pair<const float *, float *> asFloats(const void *from, void *to,
                                                  pef::ElementType type) {
  if (type != pef::ElementType::F32)
    throw failure("collectives between CPUs take only fp32, and not {}", EnumNameElementType(type));
  return {static_cast<const float *>(from), static_cast<float *>(to)};
}

void MpiGroup::startAllReduce(const void *input, void *output, size_t count,
                              pef::ElementType type) {
  auto [from, to] = asFloats(input, output, type);
  if (sharedAllReduce)
    return sharedAllReduce->start(from, to, count);
  inChunks(to, count, [&](std::span<float> chunk) {
    const float *own = from + (chunk.data() - to);
    queued.emplace_back(
        [=, this] { mpi->startAllReduce(own, chunk.data(), static_cast<int>(chunk.size())); });
  });
}

void MpiGroup::startAllGather(const void *shard, void *shards, size_t count,
                              pef::ElementType type) {
  auto [from, to] = asFloats(shard, shards, type);
  if (int size = toMpiCount(count); size > 0)
    queued.emplace_back([=, this] { mpi->startAllGather(from, to, size); });
}

void MpiGroup::startReduceScatter(const void *shards, void *shard, size_t count,
                                  pef::ElementType type) {
  auto [from, to] = asFloats(shards, shard, type);
  if (int size = toMpiCount(count); size > 0)
    queued.emplace_back([=, this] { mpi->startReduceScatter(from, to, size); });
}

void MpiGroup::poll() {
  if (sharedAllReduce)
    sharedAllReduce->advance();
  mpi->test();
  if (mpi->pending() > 0)
    return;
  for (; !queued.empty() && mpi->pending() < maxChunksInFlight; queued.pop_front())
    queued.front()();
}

void MpiGroup::wait() {
  for (poll(); mpi->pending() > 0 || (sharedAllReduce && !sharedAllReduce->advance()); poll())
    std::this_thread::yield();
}

void MpiGroup::copyRows(const std::byte *from, size_t fromStride, std::byte *to, size_t toStride,
                        size_t rows, size_t bytes) {
  for (size_t row = 0; row < rows; ++row)
    std::copy_n(from + row * fromStride, bytes, to + row * toStride);
}

void MpiGroup::broadcast(std::span<std::byte> bytes) {
  inChunks(bytes.data(), bytes.size(), [&](auto chunk) { mpi->startBroadcast(chunk); });
  wait();
}

void MpiGroup::send(int to, std::span<const std::byte> message) {
  uint64_t length = message.size();
  mpi->startSend(std::as_bytes(std::span(&length, 1)), to, LengthTag);
  inChunks(message.data(), length, [&](auto chunk) { mpi->startSend(chunk, to, BodyTag); });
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
  inChunks(message.data(), length, [&](auto chunk) { mpi->startReceive(chunk, from, BodyTag); });
  wait();
  return message;
}

void MpiGroup::signal(int to) {
  mpi->startSend({}, to, SignalTag);
  wait();
}

bool MpiGroup::isSignalled() const { return mpi->probe(SignalTag); }

} // namespace kiln
