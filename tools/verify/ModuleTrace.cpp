// Writes the inputs in padded or unpadded layout, and reads intermediate buffers from a launch
// observer.
#include "tools/verify/ModuleTrace.h"

#include "runtime/base/Error.h"
#include "runtime/engine/ModuleBatch.h"
#include "runtime/engine/SequenceSpaces.h"

#include <bit>
#include <cstring>
#include <random>
#include <set>

namespace kiln {

static bool fitsOneCall(const pef::ProgramT &program, const ProbeBatch &batch) {
  BatchLimits limits = Feed(program, pef::EntryRole::Forward).limits();
  limits.preferredRows = SIZE_MAX;
  MicroBatch micro;
  for (const Sequence &sequence : batch) {
    if (!micro.hasRoomFor(sequence, limits))
      return false;
    micro.add(sequence);
  }
  return true;
}

std::vector<ProbeBatch> probeBatches(const pef::ProgramT &first, const pef::ProgramT &second,
                                     uint64_t seed) {
  const pef::ModelT &model = *first.model;
  std::mt19937_64 random(seed);
  auto randomBelow = [&](uint64_t limit) {
    return static_cast<int32_t>(random() % std::max<uint64_t>(limit, 1));
  };
  std::optional<SignalLayout> layout = SignalLayout::of(model);
  auto randomSequence = [&](size_t length) {
    length = std::min<size_t>(std::max(length, shortestSequence(first)), model.max_seq_length);
    if (model.signature)
      while (length < model.max_seq_length &&
             pef::excludesLength(*model.signature, static_cast<int64_t>(length)))
        ++length;
    if (pef::isBareModule(model))
      return makeRandomOperands(*model.signature, length, randomBelow);
    if (layout) {
      std::vector<int64_t> shape = layout->shapeFor(length);
      std::vector<float> signal(*pef::elementCount(shape));
      std::ranges::generate(signal,
                            [&] { return static_cast<float>(randomBelow(2001) - 1000) / 1000; });
      return layout->sequenceOf(std::move(signal));
    }
    Sequence sequence{.wanted = {0}};
    for (size_t i = 0; i < length; ++i) {
      sequence.ids.push_back(randomBelow(model.vocabulary_size));
      sequence.types.push_back(randomBelow(model.token_types));
    }
    return sequence;
  };

  // These lengths exercise the remainder paths of every microkernel and cache block. The longest
  // sequence runs alone, so that the others are not padded to its length.
  std::vector<ProbeBatch> batches(1);
  for (size_t length : {33, 1, 7, 2 + randomBelow(96)}) {
    ProbeBatch &batch = batches.back();
    batch.push_back(randomSequence(length));
    if (batch.size() > 1 && !(fitsOneCall(first, batch) && fitsOneCall(second, batch))) {
      ProbeBatch next{batch.back()};
      batch.pop_back();
      batches.push_back(next);
    }
  }
  batches.push_back({randomSequence(std::min(model.max_seq_length, second.model->max_seq_length))});
  return batches;
}

static std::vector<float> widenedElements(std::span<const std::byte> bytes, pef::ElementType type) {
  size_t width = pef::elementBytes(type);
  std::vector<float> elements(bytes.size() / width);
  for (size_t i = 0; i < elements.size(); ++i) {
    // A bf16 is the upper half of an f32.
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[i * width], width);
    elements[i] = std::bit_cast<float>(bits << (32 - 8 * width));
  }
  return elements;
}

/// Predict has the same modules as Forward, so only its output ports are reported.
static void traceEntry(DeviceMesh &mesh, const pef::EntryPointT &entry, const ProbeBatch &batch,
                       const std::function<void(ModuleOutput)> &visit) {
  const pef::ProgramT &program = mesh.program();
  bool isForward = entry.role == pef::EntryRole::Forward;
  MicroBatch micro;
  for (const Sequence &sequence : batch)
    micro.add(sequence);
  Stream &stream = mesh.stream();
  std::vector<size_t> starts = Feed(program, entry.role).write(micro, stream);

  auto report = [&](size_t index, const std::string &name, size_t launches) {
    const pef::BufferT &buffer = *program.buffers[index];
    bool isFloat = buffer.type == pef::ElementType::F32 || buffer.type == pef::ElementType::BF16;
    if (!isFloat || buffer.space < 0)
      return;
    // In a space without a formula, each sequence has one row: that of its one requested token.
    const pef::SequenceRows *rows = program.spaces[buffer.space]->per_sequence.get();
    bool hasTokens = pef::findTokenSpace(program) == buffer.space;
    size_t rowBytes = pef::elementCount(buffer.shape).value_or(0) * pef::elementBytes(buffer.type);
    ModuleOutput output{name, buffer.shape, launches};
    for (size_t s = 0, next = 0; s < batch.size(); ++s) {
      size_t length = batch[s].ids.size(), first = hasTokens ? starts[s] : next;
      size_t count = rows        ? pef::evaluate(*rows, static_cast<int64_t>(length))
                     : hasTokens ? length
                                 : 1;
      next += count;
      output.sequences.push_back(widenedElements(
          stream.buffer(index).subspan(first * rowBytes, count * rowBytes), buffer.type));
    }
    visit(std::move(output));
  };

  // The arena keeps nothing between calls, so the first launch that uses a buffer is the one that
  // writes it. A collective's output is valid only after its wait.
  std::set<int64_t> written;
  mesh.mirror(entry.role);
  stream.call(entry.role, Parallelism::Pool, [&](size_t launch) {
    if (const auto &collective = entry.launches[launch]->collective;
        collective && !collective->is_wait)
      return;
    for (const pef::Argument &argument : entry.launches[launch]->arguments) {
      if (argument.kind() != pef::ArgumentKind::Buffer || !written.insert(argument.value()).second)
        continue;
      const pef::BufferT &buffer = *program.buffers[argument.value()];
      if (isForward && buffer.storage == pef::Storage::Arena &&
          buffer.name.find(':') != std::string::npos)
        report(argument.value(), buffer.name, launch + 1);
    }
  });
  for (const auto &port : entry.outputs)
    report(port->buffer,
           (isForward ? "" : pef::nameOf(entry.role) + "'s ") +
               (port->operand < 0 ? pef::nameOf(port->role) : port->name),
           entry.launches.size());
}

void traceForward(DeviceMesh &mesh, const ProbeBatch &batch,
                  const std::function<void(ModuleOutput)> &visit) {
  const pef::ProgramT &program = mesh.program();
  pef::requireEntry(program, pef::EntryRole::Forward);
  for (pef::EntryRole role : {pef::EntryRole::Forward, pef::EntryRole::Predict})
    if (const pef::EntryPointT *entry = pef::findRole(program.entry_points, role))
      traceEntry(mesh, *entry, batch, visit);
}

} // namespace kiln
