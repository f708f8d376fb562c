// Checks the tensors against the model's signature, and cuts each sequence's padding off.
#include "runtime/engine/ModuleBatch.h"

#include "runtime/base/Error.h"
#include "runtime/io/checkpoint/Tensor.h"
#include "runtime/io/model/SignatureDescription.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/pef/Format.h"

#include <fmt/ranges.h>

namespace kiln {

using pef::AxisKind;

size_t countElements(const pef::OperandT &operand, pef::BatchSize size) {
  std::vector<int64_t> shape = pef::shapeOf(operand, size);
  std::optional<uint64_t> count = pef::elementCount(shape);
  if (!count || *count > pef::maxStorageBytes / sizeof(float))
    throw badInput("{} would have the shape {}, which is too large", operand.name,
                   shapeText(shape));
  return *count;
}

static void checkInputNames(const TensorSet &inputs, const pef::SignatureT &signature) {
  std::vector<std::string> known;
  known.reserve(signature.inputs.size());
  for (const auto &input : signature.inputs)
    known.push_back(input->name);
  for (const Tensor &tensor : inputs.tensors())
    if (std::ranges::count(known, tensor.name) == 0)
      throw badInput("the model has no input '{:.80}'; it takes {}", tensor.name,
                     fmt::join(known, ", "));
  for (int64_t i = 0; i < std::ssize(known); ++i)
    if (i != signature.mask && !inputs.find(known[i]))
      throw badInput("the input {} is missing; the model takes {}", known[i],
                     fmt::join(known, ", "));
}

/// The extent of an operand's Batch or Length axis in a tensor. `size` gives that of the other one,
/// and the result is nothing if they share a dimension and it is still zero.
static std::optional<int64_t> measureAxis(const pef::OperandT &operand, const pef::Axis &axis,
                                          const Tensor &tensor, pef::BatchSize size) {
  int64_t extent = tensor.shape[axis.dimension()];
  for (const pef::Axis &other : operand.axes) {
    if (&other == &axis || other.dimension() != axis.dimension())
      continue;
    int64_t factor = pef::extentOf(other, size);
    if (factor == 0 || (other.kind() == AxisKind::Length && size.length == 0))
      return std::nullopt;
    extent /= factor;
  }
  return extent;
}

static Error wrongShape(const pef::OperandT &operand, const Tensor &tensor,
                        const std::string &here = "") {
  return badInput("{} has the shape {}, but must have {}{}", operand.name, shapeText(tensor.shape),
                  formatShape(operand), here);
}

static pef::BatchSize measureBatch(const TensorSet &inputs, const pef::SignatureT &signature) {
  std::vector<std::pair<const pef::OperandT *, const Tensor *>> given;
  for (const auto &input : signature.inputs)
    if (const Tensor *tensor = inputs.find(input->name))
      given.emplace_back(input.get(), tensor);
  for (auto [operand, tensor] : given)
    if (tensor->shape.size() != operand->rank || tensor->bytes.empty())
      throw wrongShape(*operand, *tensor, tensor->bytes.empty() ? " and not be empty" : "");

  // Zero stands for a size that is not known yet. An axis with a divisor gives only the least
  // length, so it is read last.
  pef::BatchSize size{hasAxis(signature, AxisKind::Batch) ? 0 : 1,
                      hasAxis(signature, AxisKind::Length) ? 0 : 1};
  for (bool takesLeast : {false, false, true, true}) {
    for (auto [operand, tensor] : given) {
      const pef::Axis *batch = pef::findAxis(*operand, AxisKind::Batch);
      const pef::Axis *length = pef::findAxis(*operand, AxisKind::Length);
      if (batch && size.sequences == 0)
        size.sequences = measureAxis(*operand, *batch, *tensor, size).value_or(0);
      if (!length || size.length != 0 || (length->divisor() > 1 && !takesLeast))
        continue;
      if (std::optional<int64_t> extent = measureAxis(*operand, *length, *tensor, size))
        size.length = std::max<int64_t>(
            std::min<int64_t>(*extent, UINT32_MAX) * length->divisor() - length->offset(), 0);
    }
  }
  if (size.sequences == 0 || size.length == 0)
    throw badInput("the shapes do not tell the batch size and the length; the model takes {}",
                   formatOperands(signature.inputs));
  for (auto [operand, tensor] : given)
    if (std::vector<int64_t> shape = pef::shapeOf(*operand, size); tensor->shape != shape)
      throw wrongShape(
          *operand, *tensor,
          shapeText(shape) == formatShape(*operand) ? "" : ", which here is " + shapeText(shape));
  return size;
}

static void checkPaddedLength(const pef::ProgramT &program, const Feed &feed, int64_t length) {
  if (length > program.model->max_seq_length)
    throw badInput("the length is {}, but the artifact takes at most {}; compile it with\n  {}",
                   length, program.model->max_seq_length,
                   compileCommand(program, {{"max_seq_length", std::to_string(length)}}));
  feed.checkExportedLength(length);
}

void ModuleBatch::readMask(const TensorSet &inputs, const pef::SignatureT &signature) {
  const Tensor *mask =
      signature.mask < 0 ? nullptr : inputs.find(signature.inputs[signature.mask]->name);
  for (Sequence &sequence : sequences)
    sequence.ids.resize(size.length);
  if (!mask)
    return;
  OperandLayout layout(*signature.inputs[signature.mask], size);
  std::vector<float> values = mask->toVector<float>(), row(size.length);
  for (float value : values)
    if (value != 0 && value != 1)
      throw badInput("{} holds {}, but may hold only 0 and 1", mask->name, value);
  auto real = static_cast<float>(signature.real_value);
  for (size_t i = 0; i < sequences.size(); ++i) {
    layout.gather(values.data(), i, 0, std::span(row));
    for (float value : row)
      isReal.push_back(value == real);
    if (!signature.padding_reason.empty())
      continue;
    auto padding = std::ranges::find(row, 1 - real);
    if (std::find(padding, row.end(), real) != row.end())
      throw badInput("{} marks a real token after padding in sequence {}; pad on the right, or "
                     "set the decision `unpad` to false",
                     mask->name, i);
    sequences[i].ids.resize(padding - row.begin());
  }
}

/// Generated code holds every input as fp32, and does no bounds checks.
template <typename T>
static void checkElements(const pef::OperandT &operand, std::span<const T> values) {
  constexpr T largestExact = 1 << 24;
  for (T value : values) {
    if (operand.limit > 0 && !(value >= 0 && static_cast<double>(value) < operand.limit))
      throw badInput("{} holds {}, but the model knows only 0 to {}", operand.name, value,
                     operand.limit - 1);
    if (operand.type == pef::OperandType::Boolean && value != 0 && value != 1)
      throw badInput("{} holds {}, but may hold only 0 and 1", operand.name, value);
    if (std::is_integral_v<T> && (value > largestExact || value < -largestExact))
      throw badInput("{} holds {}, but Kiln takes integers only up to 2^24 in magnitude",
                     operand.name, value);
  }
}

/// Only the elements that are computed are checked, so padding may hold anything.
template <typename T>
static void readOperand(const Tensor &tensor, const pef::OperandT &operand, size_t index,
                        ModuleBatch &batch) {
  OperandLayout layout(operand, batch.size);
  std::vector<T> values;
  for (size_t i = 0; i < batch.sequences.size(); ++i) {
    Sequence &sequence = batch.sequences[i];
    if (sequence.ids.empty())
      continue;
    values.resize(layout.rowsOf(sequence.ids.size()) * layout.width());
    layout.forEachRun(i, 0, values.size(), [&](size_t place, size_t done, size_t size) {
      tensor.read(std::span(values).subspan(done, size), place);
    });
    if (operand.type != pef::OperandType::Float || operand.limit > 0)
      checkElements<T>(operand, values);
    sequence.operands[index].assign(values.begin(), values.end());
  }
}

ModuleBatch::ModuleBatch(const TensorSet &inputs, const std::string &source,
                         const pef::ProgramT &program, const Feed &feed) try {
  const pef::SignatureT &signature = *program.model->signature;
  checkInputNames(inputs, signature);
  size = measureBatch(inputs, signature);
  checkPaddedLength(program, feed, size.length);
  sequences.resize(size.sequences);
  readMask(inputs, signature);
  for (Sequence &sequence : sequences) {
    sequence.operands.resize(signature.inputs.size());
    if (!sequence.ids.empty())
      feed.check(sequence);
  }
  for (const auto &port : pef::findRole(program.entry_points, feed.entryPoint())->inputs) {
    if (port->role != pef::PortRole::ModuleInput)
      continue;
    const pef::OperandT &operand = *signature.inputs[port->operand];
    const Tensor *tensor = inputs.find(operand.name);
    if (!tensor)
      for (Sequence &sequence : sequences)
        sequence.operands[port->operand].assign(size.length,
                                                static_cast<float>(signature.real_value));
    else if (operand.type == pef::OperandType::Float)
      readOperand<float>(*tensor, operand, port->operand, *this);
    else
      readOperand<int64_t>(*tensor, operand, port->operand, *this);
  }
} catch (const Error &error) {
  throw badInput("'{}': {}", source, error.what());
}

void ModuleBatch::checkLengthFlag(int64_t maxLength, const std::string &source) const {
  if (size.length > maxLength)
    throw badInput("'{}': the length is {}, but --max_seq_length is {}", source, size.length,
                   maxLength);
}

Sequence makeRandomOperands(const pef::SignatureT &signature, size_t length,
                            const std::function<int32_t(uint64_t)> &randomBelow) {
  Sequence sequence{.ids = std::vector<int32_t>(length)};
  for (const auto &input : signature.inputs) {
    bool isMask = std::ssize(sequence.operands) == signature.mask;
    auto draw = [&]() -> float {
      if (isMask)
        return static_cast<float>(signature.real_value);
      if (input->limit > 0)
        return static_cast<float>(randomBelow(std::min(input->limit, 1U << 24)));
      // Other integers may be divisors or counts, for which 1 is the safest value.
      return input->type == pef::OperandType::Float
                 ? static_cast<float>(randomBelow(2001) - 1000) / 1000
                 : 1;
    };
    size_t count = countElements(*input, {.length = static_cast<int64_t>(length)});
    std::ranges::generate(sequence.operands.emplace_back(count), draw);
  }
  return sequence;
}

} // namespace kiln
