// Builds every launch's arguments once, so that a call only hands them to the kernels.
#include "runtime/device/Stream.h"

#include "runtime/base/Error.h"
#include "runtime/device/KernelTimes.h"
#include "runtime/pef/Format.h"

#include <utility>

namespace kiln {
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

Stream::Stream(Device &device)
    : device(device), arena(device.program().arena_bytes),
      scratchStride(pef::alignUp(device.program().scratch_bytes, systemPageBytes())) {
  const pef::ProgramT &program = device.program();
  if (device.weights().size() != program.weights_bytes)
    throw failure("a stream was made before its device had weights");
  scratch = Pages(scratchStride * device.pool().size());
  rows.resize(program.spaces.size());
  rowUses.resize(program.spaces.size());
  addresses.resize(program.buffers.size());
  bufferUses.resize(program.buffers.size());

  for (const auto &entry : program.entry_points) {
    std::vector<PreparedLaunch> &prepared = launches.emplace_back();
    for (const auto &launch : entry->launches) {
      prepared.push_back({launch->kernel, launch->skip_if_empty, arguments.size()});
      for (const pef::Argument &argument : launch->arguments) {
        if (argument.kind() == pef::ArgumentKind::Buffer)
          bufferUses[argument.value()].push_back(arguments.size());
        if (argument.kind() == pef::ArgumentKind::Rows)
          rowUses[argument.value()].push_back(arguments.size());
        arguments.push_back(argument.kind() == pef::ArgumentKind::Constant ? argument.value() : 0);
      }
    }
  }
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    const pef::BufferT &buffer = *program.buffers[i];
    if (buffer.storage == pef::Storage::Arena)
      attach(i, arena.data() + buffer.offset);
    if (buffer.storage == pef::Storage::Weights)
      attach(i, device.weights().data() + buffer.offset);
    if (buffer.storage == pef::Storage::State)
      attach(i, device.state.data() + buffer.offset);
  }
}

void Stream::commitMemory() {
  for (const Pages *pages : {&arena, &device.state})
    device.pool().forRanges(pages->bytes().size(), pef::hugePageBytes,
                            [&](size_t begin, size_t end) { pages->commit(begin, end); });
}

void Stream::releaseMemory() {
  arena.clear();
  scratch.clear();
}

void Stream::attach(size_t index, const std::byte *address) {
  addresses[index] = address;
  for (size_t use : bufferUses[index])
    arguments[use] = reinterpret_cast<int64_t>(address);
}

std::span<const std::byte> Stream::buffer(size_t index) const {
  return {addresses[index], addresses[index] ? device.program().buffers[index]->size : 0};
}

void Stream::setRows(std::string_view space, int64_t count) {
  const pef::Tables<pef::RowSpaceT> &spaces = device.program().spaces;
  std::optional<size_t> index = pef::indexOf(spaces, space);
  if (!index || spaces[*index]->parent >= 0)
    throw badInput("the artifact has no row space '{}'", space);
  int64_t bound = spaces[*index]->bound;
  if (count < 0 || count > bound)
    throw badInput("{} {} do not fit in one call: the artifact takes {}", count, space, bound);
  assignRows(*index, count);
  for (size_t i = 0; i < spaces.size(); ++i)
    if (const pef::RowSpaceT &window = *spaces[i]; std::cmp_equal(window.parent, *index))
      assignRows(i, std::clamp<int64_t>(count - window.first_row, 0, window.bound));
}

void Stream::assignRows(size_t space, int64_t count) {
  rows[space] = count;
  for (size_t use : rowUses[space])
    arguments[use] = count;
}

float Stream::scalar(std::string_view entry, std::string_view port) const {
  std::span<const float> values = output<float>(entry, port);
  if (values.size() != 1)
    throw badInput("the artifact's port '{}' is not a scalar", port);
  return values.front();
}

size_t Stream::entryIndex(std::string_view entry) const {
  if (std::optional<size_t> index = pef::indexOf(device.program().entry_points, entry))
    return *index;
  throw badInput("the artifact has no entry point '{}'", entry);
}

std::span<std::byte> Stream::portBytes(std::string_view entry, std::string_view name, bool isInput,
                                       pef::ElementType type) const {
  const pef::EntryPointT &point = *device.program().entry_points[entryIndex(entry)];
  const pef::PortT *port = pef::findNamed(isInput ? point.inputs : point.outputs, name);
  if (!port && isInput)
    return {};
  if (!port)
    throw badInput("the artifact's entry point '{}' has no output '{}'", entry, name);
  const pef::BufferT &buffer = *device.program().buffers[port->buffer];
  if (buffer.type != type)
    throw badInput("the artifact's port '{}' holds {}, not {}", name,
                   EnumNameElementType(buffer.type), EnumNameElementType(type));
  uint64_t rowBytes = *pef::elementCount(buffer.shape) * pef::elementBytes(type);
  return arena.bytes().subspan(buffer.offset,
                               rowBytes * (buffer.space < 0 ? 1 : rows[buffer.space]));
}

void Stream::launch(size_t entry, size_t index, Parallelism parallelism) {
  const PreparedLaunch &prepared = launches[entry][index];
  if (prepared.skipIfEmpty >= 0 && rows[prepared.skipIfEmpty] == 0)
    return;
  KernelFunction kernel = device.kernels[prepared.kernel];
  const int64_t *values = arguments.data() + prepared.firstArgument;
  int64_t threads = parallelism == Parallelism::Pool ? device.pool().size() : 1;
  struct alignas(64) {
    std::atomic<int64_t> value = 0;
  } nextTask;
  auto work = [=, &nextTask, base = scratch.data(), stride = scratchStride](int thread) {
    FlushDenormals flush;
    kernel(values, &nextTask.value, threads, base + thread * stride);
  };

  std::chrono::steady_clock::time_point start;
  if (device.kernelTimes)
    start = std::chrono::steady_clock::now();
  threads > 1 ? device.pool().share(work) : work(0);
  if (device.kernelTimes)
    device.kernelTimes->add(prepared.kernel, std::chrono::steady_clock::now() - start);
}

void Stream::call(std::string_view entry, Parallelism parallelism, const Observer &observer) {
  size_t index = entryIndex(entry);
  for (size_t i = 0; i < launches[index].size(); ++i) {
    std::chrono::steady_clock::time_point start;
    if (observer)
      start = std::chrono::steady_clock::now();
    launch(index, i, parallelism);
    if (observer)
      observer(i, std::chrono::steady_clock::now() - start);
  }
}

} // namespace kiln
