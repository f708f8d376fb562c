// Each micro-batch keeps its activations in a stream of its own while memory lasts. The others run
// their forward launches again, which gives the same values because dropout is hashed.
#include "runtime/engine/Autograd.h"

#include "runtime/base/Error.h"
#include "runtime/engine/OperandPorts.h"
#include "runtime/io/model/SignatureDescription.h"
#include "runtime/pef/Format.h"

#include <bit>

namespace kiln {

using pef::PortRole;

static std::shared_ptr<Artifact> openAutograd(const std::filesystem::path &path) {
  auto artifact = std::make_shared<Artifact>(path);
  if (!pef::isAutograd(artifact->program()))
    throw badInput("'{}' was not compiled for `kiln.optimize`", path.string());
  artifact->detach();
  return artifact;
}

Autograd::Autograd(const std::filesystem::path &path, const Resources &resources)
    : artifact(openAutograd(path)), program(artifact->program()),
      signature(*program.model->signature),
      entryIndex(pef::requireEntry(program, pef::EntryRole::Autograd)),
      entry(*program.entry_points[entryIndex]), feed(program, pef::EntryRole::Autograd),
      device(*artifact, resources.threads, /*peers=*/nullptr, resources.gpu),
      maxStreams(countAffordableStreams()) {
  findMasters();
}

void Autograd::findMasters() {
  auto require = [&](bool holds, const pef::BufferT &buffer) {
    if (!holds)
      throw badInput("the buffer '{}' of '{}' does not hold parameters as `kiln.optimize` needs "
                     "them; compile it again",
                     buffer.name, artifact->path().string());
  };
  std::map<int64_t, int32_t> gradientOf;
  for (const auto &parameter : program.parameters) {
    auto [known, isNew] = gradientOf.emplace(parameter->master, parameter->gradient);
    const pef::BufferT &master = *program.buffers[parameter->master];
    require(
        known->second == parameter->gradient &&
            (parameter->gradient < 0 || program.buffers[parameter->gradient]->size == master.size),
        master);
    if (isNew)
      masters.push_back({parameter->master, parameter->gradient});
  }
  for (const auto &launch : entry.launches)
    for (const pef::Argument &argument : launch->arguments)
      if (argument.kind() == pef::ArgumentKind::Buffer) {
        const pef::BufferT &buffer = *program.buffers[argument.value()];
        require(buffer.storage == pef::Storage::Arena || buffer.storage == pef::Storage::State ||
                    gradientOf.contains(argument.value()),
                buffer);
      }
}

size_t Autograd::countAffordableStreams() const {
  uint64_t arena = program.arena_bytes;
  // The arena of a program for very long texts is touched only as far as a call needs it.
  if (const BatchLimits &limits = feed.limits(); !pef::isCuda(program))
    arena = arena / limits.rows * limits.fullCallRows();
  uint64_t fixed = pef::memoryUse(program, /*streams=*/0), spare = device.spareMemory();
  // Half of what is spare is left to the caller's optimizer, its loss and its data.
  uint64_t budget = program.memory_budget == 0
                        ? spare / 2
                        : program.memory_budget - std::min(program.memory_budget, fixed);
  return std::max<uint64_t>(budget / std::max<uint64_t>(arena + program.scratch_bytes, 1), 1);
}

Json Autograd::describe() const {
  Json buffers = Json::array();
  for (const Master &master : masters) {
    Json parameters = Json::array();
    for (const auto &parameter : program.parameters)
      if (parameter->master == master.weights)
        parameters.push_back({{"name", parameter->name},
                              {"shape", parameter->shape},
                              {"first_element", parameter->first_element}});
    buffers.push_back({{"parameters", parameters},
                       {"elements", program.buffers[master.weights]->size / sizeof(float)},
                       {"has_gradient", master.gradients >= 0}});
  }
  return {{"signature", describeSignature(signature)},
          {"max_seq_length", program.model->max_seq_length},
          {"slack_bytes", pef::readableSlack},
          {"alignment", alignment()},
          {"buffers", buffers}};
}

void Autograd::checkAddresses(Addresses addresses, bool areGradients) const {
  const char *what = areGradients ? "gradients" : "weights";
  if (addresses.size() != masters.size())
    throw badInput("there are {} addresses of {}, but the model has {} buffers", addresses.size(),
                   what, masters.size());
  for (size_t i = 0; i < masters.size(); ++i) {
    bool isNeeded = !areGradients || masters[i].gradients >= 0;
    if (isNeeded != (addresses[i] != 0) || addresses[i] % alignment() != 0)
      throw badInput("the address of the {} of buffer {} must be {}", what, i,
                     isNeeded ? fmt::format("a multiple of {} other than 0", alignment()) : "0");
  }
}

void Autograd::attach(Stream &stream, Addresses addresses, int32_t Master::*buffer) const {
  for (size_t i = 0; i < masters.size(); ++i)
    if (masters[i].*buffer >= 0)
      stream.attach(masters[i].*buffer, reinterpret_cast<const std::byte *>(addresses[i]));
}

Autograd::Slot &Autograd::acquireSlot() {
  for (Slot &slot : slots)
    if (slot.holder.expired())
      return slot;
  if (slots.size() < maxStreams)
    slots.push_back({std::make_unique<Stream>(device)});
  slots.back().holder.reset();
  return slots.back();
}

Autograd::Slot &Autograd::runForward(const Activations &activations, size_t microBatch,
                                     Addresses weights) {
  MicroBatch micro;
  std::vector<uint64_t> rngKeys;
  for (size_t member : activations.microBatches[microBatch]) {
    micro.add(activations.batch.sequences[member]);
    rngKeys.push_back(RngKey{activations.options.seed}.ofExample(member));
  }
  Slot &slot = acquireSlot();
  attach(*slot.stream, weights, &Master::weights);
  slot.stream->setSize(pef::InputSize::LabelledTokens, 0);
  feed.write(micro, *slot.stream, rngKeys);
  slot.stream->call(entryIndex, CallPart::Forward, Parallelism::Pool);
  return slot;
}

/// Fresh pages cost more to fault in than to fill, so large outputs reuse those of earlier steps.
/// A capacity is a power of two, which batches of similar lengths share.
std::shared_ptr<float> Autograd::allocate(size_t elements) {
  size_t bytes = elements * sizeof(float), capacity = std::bit_ceil(bytes);
  if (bytes < pef::hugePageBytes) {
    auto small = std::make_shared<std::vector<float>>(std::max<size_t>(elements, 1));
    return {small, small->data()};
  }
  auto found = std::ranges::find_if(outputMemory, [&](const auto &pages) {
    return pages.use_count() == 1 && pages->bytes().size() >= capacity &&
           pages->bytes().size() <= 2 * capacity;
  });
  if (found != outputMemory.end())
    std::rotate(found, found + 1, outputMemory.end());
  else
    outputMemory.push_back(std::make_shared<Pages>(capacity, /*isSparse=*/true));
  // A loop still holds the outputs of one step while it computes those of the next.
  if (outputMemory.size() > 2 * signature.outputs.size())
    outputMemory.erase(outputMemory.begin());
  return {outputMemory.back(), reinterpret_cast<float *>(outputMemory.back()->data())};
}

/// Sequences without a token belong to no micro-batch.
static Packing packSequences(const ModuleBatch &batch, const BatchLimits &limits) {
  std::vector<const Sequence *> computed;
  for (const Sequence &sequence : batch.sequences)
    if (!sequence.ids.empty())
      computed.push_back(&sequence);
  Packing packing = std::move(packBatch(computed, limits, /*replicas=*/1).front());
  for (std::vector<size_t> &members : packing)
    for (size_t &member : members)
      member = computed[member] - batch.sequences.data();
  return packing;
}

Autograd::ForwardResult Autograd::forward(const TensorSet &inputs, Addresses weights,
                                          ForwardOptions options) {
  checkAddresses(weights, /*areGradients=*/false);
  ModuleBatch read(inputs, "the inputs", program, feed);
  Packing packing = packSequences(read, feed.limits());
  auto activations = std::make_shared<const Activations>(
      Activations{artifact, std::move(read), options, std::move(packing)});
  const ModuleBatch &batch = activations->batch;
  std::vector<size_t> skipped;
  for (size_t i = 0; i < batch.sequences.size(); ++i)
    if (batch.sequences[i].ids.empty())
      skipped.push_back(i);

  std::scoped_lock lock(mutex);
  std::vector<PooledTensor> outputs;
  outputs.reserve(signature.outputs.size());
  auto readOutput = [&](size_t index, std::span<const size_t> members,
                        std::span<const float> port) {
    OperandPorts(*signature.outputs[index], batch, members, options.keepsPadding, device.pool())
        .readOutput(port, outputs[index].elements.get());
  };
  for (const auto &output : signature.outputs) {
    outputs.push_back({output->name, pef::shapeOf(*output, batch.size),
                       allocate(countElements(*output, batch.size))});
    readOutput(outputs.size() - 1, skipped, {});
  }
  for (size_t index = 0; index < activations->microBatches.size(); ++index) {
    Slot &slot = runForward(*activations, index, weights);
    for (const auto &port : entry.outputs)
      if (port->role == PortRole::ModuleOutput)
        readOutput(port->operand, activations->microBatches[index],
                   slot.stream->output<float>(*port));
    if (options.keepsActivations && hasBackward())
      slot.holder = activations;
    slot.microBatch = index;
  }
  device.pool().rest();
  return {std::move(outputs), std::move(activations)};
}

namespace {

/// The caller's gradients as fp32, by the index of their output.
class OutputGradients {
public:
  OutputGradients(const TensorSet &given, const pef::SignatureT &signature, pef::BatchSize size)
      : elements(signature.outputs.size()) {
    for (const Tensor &tensor : given.tensors()) {
      auto output = std::ranges::find(signature.outputs, tensor.name, &pef::OperandT::name);
      if (output == signature.outputs.end())
        throw badInput("the model has no output '{:.80}'; it returns {}", tensor.name,
                       formatOperands(signature.outputs));
      if (std::vector<int64_t> shape = pef::shapeOf(**output, size); tensor.shape != shape)
        throw badInput("the gradient of {} has the shape {}, but that output has {}", tensor.name,
                       shapeText(tensor.shape), shapeText(shape));
      bool isUsable = tensor.type == DataType::F32 &&
                      reinterpret_cast<uintptr_t>(tensor.bytes.data()) % alignof(float) == 0;
      elements[output - signature.outputs.begin()] =
          isUsable ? reinterpret_cast<const float *>(tensor.bytes.data())
                   : converted.emplace_back(tensor.toVector<float>()).data();
    }
  }

  /// Null for a gradient of zero.
  const float *operator[](size_t output) const { return elements[output]; }

private:
  std::vector<const float *> elements;
  std::vector<std::vector<float>> converted;
};

} // namespace

void Autograd::writeGradient(const OperandPorts &ports, const float *gradient,
                             const pef::PortT &port, Stream &stream) const {
  const pef::PortT *list = pef::findOperandPort(entry, PortRole::GradientRows, port.operand);
  if (!list)
    return ports.writeGradient(gradient, stream.input<float>(port));
  const pef::PortT &output = *pef::findOperandPort(entry, PortRole::ModuleOutput, port.operand);
  size_t width = *pef::elementCount(program.buffers[output.buffer]->shape);
  std::vector<int32_t> rows = ports.listNonzeroRows(gradient, width);
  stream.setSize(pef::InputSize::LabelledTokens, std::ssize(rows));
  std::span<int32_t> listed = stream.input<int32_t>(*list);
  if (listed.size() != rows.size())
    throw badInput("the artifact's port '{}' cannot list rows; compile it again", list->name);
  std::ranges::copy(rows, listed.begin());
  ports.writeGradientRows(gradient, rows, width, stream.input<float>(port));
}

std::vector<FloatTensor> Autograd::backward(const Activations &activations,
                                            const TensorSet &outputGradients, Addresses weights,
                                            Addresses gradients) {
  if (activations.artifact != artifact)
    throw badInput("the activations come from another model");
  checkAddresses(weights, /*areGradients=*/false);
  checkAddresses(gradients, /*areGradients=*/true);
  const ModuleBatch &batch = activations.batch;
  OutputGradients given(outputGradients, signature, batch.size);
  std::vector<const pef::PortT *> resultPorts;
  std::vector<FloatTensor> results;
  for (const auto &port : entry.outputs) {
    if (port->role != PortRole::InputGradient)
      continue;
    const pef::OperandT &input = *signature.inputs[port->operand];
    resultPorts.push_back(port.get());
    results.push_back({input.name, pef::shapeOf(input, batch.size),
                       std::vector<float>(countElements(input, batch.size))});
  }

  std::scoped_lock lock(mutex);
  // The last micro-batch is the surest to have kept its stream, and it then frees one for the
  // others. The order does not depend on the memory, and so neither do the sums.
  for (size_t index = hasBackward() ? activations.microBatches.size() : 0; index-- > 0;) {
    auto kept = std::ranges::find_if(slots, [&](const Slot &slot) {
      return slot.microBatch == index && slot.holder.lock().get() == &activations;
    });
    Slot &slot = kept != slots.end() ? *kept : runForward(activations, index, weights);
    slot.holder.reset();
    Stream &stream = *slot.stream;
    attach(stream, weights, &Master::weights);
    attach(stream, gradients, &Master::gradients);
    auto portsOf = [&](const pef::OperandT &operand) {
      return OperandPorts(operand, batch, activations.microBatches[index],
                          activations.options.keepsPadding, device.pool());
    };
    for (const auto &port : entry.inputs)
      if (port->role == PortRole::OutputGradient)
        writeGradient(portsOf(*signature.outputs[port->operand]), given[port->operand], *port,
                      stream);
    stream.call(entryIndex, CallPart::Backward, Parallelism::Pool);
    for (size_t i = 0; i < results.size(); ++i)
      portsOf(*signature.inputs[resultPorts[i]->operand])
          .addGradient(stream.output<float>(*resultPorts[i]), results[i].elements.data());
  }
  device.pool().rest();
  return results;
}

} // namespace kiln
