// The CPU backend and its queue. The queue builds every launch's arguments once, so that a call
// only passes them to the kernels.
#include "runtime/device/cpu/CpuBackend.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/device/Cores.h"
#include "runtime/device/collectives/Collectives.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/pef/CpuFeatures.h"
#include "runtime/pef/Format.h"

namespace kiln {

static CodeImage loadCode(const pef::ProgramT &program, std::span<const std::byte> code,
                          std::string_view source) {
  std::string missing;
  for (const std::string &feature : missingFeatures(*program.target))
    missing += (missing.empty() ? "" : ", ") + feature;
  if (!missing.empty() && !instructionSetLimit().empty())
    missing += fmt::format(" under KILN_MAX_CPU_ISA={}", instructionSetLimit());
  if (!missing.empty())
    throw badInput("{} is for the target '{}', and this machine's CPU lacks {}; compile it "
                   "on this machine with:\n  {}",
                   source, program.target->name, missing,
                   compileCommand(program, {{"target", "host"}}));
  return {code, source};
}

CpuBackend::CpuBackend(const pef::ProgramT &program, std::span<const std::byte> code,
                       std::string_view source, const Peers *peers, ThreadPool &pool)
    : Backend(program, peers), image(loadCode(program, code, source)), state(program.state_bytes),
      pool(pool) {
  for (const auto &kernel : program.kernels)
    kernels.push_back(image.kernelAt(kernel->address));
}

void CpuBackend::mapWeights(const Artifact &artifact) {
  if (!pef::isTraining(program)) {
    weightBytes = artifact.weights(pool.size(), tensorRank());
    return;
  }
  reserveWeights();
  artifact.copyWeights(ownWeights.bytes(), pool.size(), tensorRank());
}

void CpuBackend::reserveWeights() {
  if (!ownWeights.data())
    ownWeights = Pages(program.weights_bytes);
  weightBytes = ownWeights.bytes();
}

std::span<std::byte> CpuBackend::bytesOf(const pef::BufferT &buffer) {
  const Pages &storage = buffer.storage == pef::Storage::State ? state : ownWeights;
  return storage.bytes().subspan(buffer.offset, buffer.size);
}

void CpuBackend::read(const pef::BufferT &buffer, uint64_t offset, std::span<std::byte> bytes) {
  std::ranges::copy(bytesOf(buffer).subspan(offset, bytes.size()), bytes.begin());
}

void CpuBackend::write(const pef::BufferT &buffer, uint64_t offset,
                       std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, bytesOf(buffer).subspan(offset).begin());
}

uint64_t CpuBackend::spareMemory() const {
  uint64_t memory = availableMemory();
  return memory - std::min(memory, pef::memoryUse(program, /*streams=*/0));
}

/// The arena of a program for very long texts is sparse, and may exceed the machine's memory. A
/// call whose share of it cannot fit fails here, before the system would kill the process.
static void requireMemory(const pef::ProgramT &program, int64_t tokens, std::string_view remedy) {
  std::optional<size_t> space = pef::findTokenSpace(program);
  if (!space)
    return;
  uint64_t bound = std::max(program.spaces[*space]->bound, 1U);
  uint64_t needed =
      program.weights_bytes + program.state_bytes + program.arena_bytes / bound * tokens;
  if (uint64_t memory = availableMemory() + swapBytes(); needed > memory)
    throw failure("{} tokens need {} of memory, and this process may use {}; compile the model "
                  "with {}",
                  tokens, approximateByteSize(needed), approximateByteSize(memory), remedy);
}

namespace {

/// Flushes denormals to zero on this thread, since each one can cost a hundred cycles.
class FlushDenormals {
public:
  FlushDenormals() { setControl(saved | flushBits); }
  FlushDenormals(const FlushDenormals &) = delete;
  FlushDenormals &operator=(const FlushDenormals &) = delete;
  ~FlushDenormals() { setControl(saved); }

private:
#ifdef __x86_64__
  static constexpr uint64_t flushBits = 0x8040; // FTZ and DAZ of MXCSR.
  static uint64_t control() { return __builtin_ia32_stmxcsr(); }
  static void setControl(uint64_t bits) { __builtin_ia32_ldmxcsr(bits); }
#else
  static constexpr uint64_t flushBits = 1 << 24; // FZ of FPCR.
  static uint64_t control() { return __builtin_arm_rsr64("fpcr"); }
  static void setControl(uint64_t bits) { __builtin_arm_wsr64("fpcr", bits); }
#endif

  uint64_t saved = control();
};

} // namespace

class CpuQueue final : public Queue {
public:
  explicit CpuQueue(CpuBackend &backend);

  void setRows(size_t space, int64_t count) override {
    if (program.batch_tokens > 0 && count > program.batch_tokens &&
        space == pef::findTokenSpace(program))
      requireMemory(program, count, "a smaller --max_seq_length, which cuts longer texts");
    counts[space] = count;
    for (size_t use : rowUses[space])
      arguments[use] = count;
  }

  std::span<std::byte> port(size_t buffer) override {
    return arena.bytes().subspan(program.buffers[buffer]->offset, program.buffers[buffer]->size);
  }

  void call(size_t entry, CallPart part, Parallelism parallelism) override {
    const pef::Tables<pef::LaunchT> &launches = program.entry_points[entry]->launches;
    auto [first, end] = launchesOf(*program.entry_points[entry], part);
    for (size_t i = first; i < end; ++i)
      if (!skips(*launches[i]))
        launch(entry, i, parallelism);
  }

  void launch(size_t entry, size_t index, Parallelism parallelism) override;

  std::optional<int64_t> countTasks(size_t entry, size_t index, int threads) const override {
    const pef::LaunchT &planned = *program.entry_points[entry]->launches[index];
    if (planned.collective)
      return std::nullopt;
    std::atomic<int64_t> count = taskCountRequest;
    backend.kernels[planned.kernel](arguments.data() + firstArguments[entry][index], &count,
                                    threads, scratch.data());
    return count < taskCountRequest ? std::optional(count.load()) : std::nullopt;
  }

  std::span<const std::byte> buffer(size_t index) override {
    return {addresses[index], addresses[index] ? program.buffers[index]->size : 0};
  }

  void attach(size_t index, const std::byte *address) override {
    addresses[index] = address;
    for (size_t use : bufferUses[index])
      arguments[use] = reinterpret_cast<int64_t>(address);
  }

  void commitMemory() override {
    auto commit = [&](const Pages &pages, uint64_t first, uint64_t size) {
      uint64_t start = first / pef::hugePageBytes * pef::hugePageBytes;
      backend.pool.forRanges(
          first + size - start, pef::hugePageBytes,
          [&](size_t begin, size_t end) { pages.commit(start + begin, start + end); });
    };
    if (program.batch_tokens > 0)
      requireMemory(program, program.batch_tokens,
                    "a smaller --max_seq_length and a --memory_budget");
    commit(backend.state, 0, backend.state.bytes().size());
    if (program.batch_tokens == 0)
      return commit(arena, 0, arena.bytes().size());
    // The rows that only a very long text needs get their memory when one comes.
    for (const auto &buffer : program.buffers) {
      uint64_t bound = buffer->space < 0 ? 1 : program.spaces[buffer->space]->bound;
      if (buffer->storage == pef::Storage::Arena)
        commit(arena, buffer->offset,
               buffer->size / bound * std::min<uint64_t>(bound, program.batch_tokens));
    }
  }

  void releaseMemory() override {
    arena.clear();
    scratch.clear();
  }

private:
  CpuBackend &backend;
  uint64_t scratchStride;
  Pages arena, scratch;
  std::vector<const std::byte *> addresses;
  /// The arguments of all launches, concatenated, and for each entry point the index at which each
  /// launch's arguments start.
  std::vector<int64_t> arguments;
  std::vector<std::vector<size_t>> firstArguments;
  /// The positions in `arguments` that hold each space's row count and each buffer's address.
  std::vector<std::vector<size_t>> rowUses, bufferUses;
};

CpuQueue::CpuQueue(CpuBackend &backend)
    : Queue(backend.program), backend(backend),
      scratchStride(pef::alignUp(program.scratch_bytes, systemPageBytes())),
      arena(program.arena_bytes, /*isSparse=*/program.batch_tokens > 0),
      scratch(scratchStride * backend.pool.size()), addresses(program.buffers.size()),
      rowUses(program.spaces.size()), bufferUses(program.buffers.size()) {
  for (const auto &entry : program.entry_points) {
    std::vector<size_t> &firsts = firstArguments.emplace_back();
    for (const auto &launch : entry->launches) {
      firsts.push_back(arguments.size());
      for (const pef::Argument &argument : launch->arguments) {
        int64_t &value = arguments.emplace_back();
        if (argument.kind() == pef::ArgumentKind::Buffer)
          bufferUses[argument.value()].push_back(arguments.size() - 1);
        else if (argument.kind() == pef::ArgumentKind::Rows)
          rowUses[argument.value()].push_back(arguments.size() - 1);
        else
          value = backend.constantOf(argument);
      }
    }
  }
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    const pef::BufferT &buffer = *program.buffers[i];
    if (buffer.storage == pef::Storage::Arena)
      attach(i, arena.data() + buffer.offset);
    if (buffer.storage == pef::Storage::Weights && backend.weightBytes.data())
      attach(i, backend.weightBytes.data() + buffer.offset);
    if (buffer.storage == pef::Storage::State)
      attach(i, backend.state.data() + buffer.offset);
  }
}

void CpuQueue::launch(size_t entry, size_t index, Parallelism parallelism) {
  const pef::LaunchT &planned = *program.entry_points[entry]->launches[index];
  const Peers *peers = backend.peers;
  if (planned.collective) {
    Communicator &ranks =
        planned.collective->axis == pef::MeshAxis::Tensor ? peers->tensor : peers->data;
    runCollective(program, planned, counts, addresses, ranks);
    return ranks.poll();
  }

  KernelFunction kernel = backend.kernels[planned.kernel];
  const int64_t *values = arguments.data() + firstArguments[entry][index];
  int64_t threads = parallelism == Parallelism::Pool ? backend.pool.size() : 1;
  struct alignas(64) {
    std::atomic<int64_t> value = 0;
  } nextTask;
  auto work = [=, &nextTask, base = scratch.data(), stride = scratchStride](int thread) {
    FlushDenormals flush;
    kernel(values, &nextTask.value, threads, base + thread * stride);
  };
  threads > 1 ? backend.pool.runOnAvailable(work) : work(0);
  if (peers) {
    peers->tensor.poll();
    peers->data.poll();
  }
}

std::unique_ptr<Queue> CpuBackend::makeQueue() { return std::make_unique<CpuQueue>(*this); }

} // namespace kiln
