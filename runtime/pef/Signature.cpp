// Look-ups and sizes in the signature of an imported model.
#include "runtime/pef/Signature.h"

#include <utility>

namespace kiln::pef {

std::optional<SequenceRows> findSequenceRows(const RowSpaceT &space) {
  if (space.per_sequence)
    return *space.per_sequence;
  InputSize input = inputSizeOf(space);
  if ((input != InputSize::Sequences && input != InputSize::Tokens) || space.count->offset() != 0 ||
      space.count->divisor() != 1)
    return std::nullopt;
  return SequenceRows(/*offset=*/0, /*divisor=*/input == InputSize::Tokens ? 1 : 0,
                      /*multiplier=*/1);
}

const PortT *findOperandPort(const EntryPointT &entry, PortRole role, size_t operand) {
  for (const Tables<PortT> *ports : {&entry.inputs, &entry.outputs})
    for (const auto &port : *ports)
      if (port->role == role && std::cmp_equal(port->operand, operand))
        return port.get();
  return nullptr;
}

const Axis *findAxis(const OperandT &operand, AxisKind kind) {
  auto found = std::ranges::find(operand.axes, kind, &Axis::kind);
  return found == operand.axes.end() ? nullptr : &*found;
}

bool hasAxis(const SignatureT &signature, AxisKind kind) {
  return std::ranges::any_of(signature.inputs,
                             [&](const auto &input) { return findAxis(*input, kind) != nullptr; });
}

int64_t extentOf(const Axis &axis, BatchSize size) {
  if (axis.kind() == AxisKind::Length)
    return std::max<int64_t>(size.length + axis.offset(), 0) / axis.divisor();
  return axis.kind() == AxisKind::Batch ? size.sequences : axis.size();
}

std::vector<int64_t> shapeOf(const OperandT &operand, BatchSize size) {
  std::vector<int64_t> shape(operand.rank, 1);
  for (const Axis &axis : operand.axes)
    if (int64_t &extent = shape[axis.dimension()];
        __builtin_mul_overflow(extent, extentOf(axis, size), &extent))
      extent = INT64_MAX;
  return shape;
}

bool excludesLength(const SignatureT &signature, int64_t length) {
  const std::vector<uint32_t> &ends = signature.excluded_lengths;
  for (size_t i = 0; i + 1 < ends.size(); i += 2)
    if (length >= ends[i] && length < ends[i + 1])
      return true;
  return false;
}

} // namespace kiln::pef
