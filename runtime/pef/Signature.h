// Look-ups and sizes in the program of a model that was imported from PyTorch.
#pragma once

#include "runtime/pef/Program.h"

#include <algorithm>

namespace kiln::pef {

/// Whether the model is an imported one without a task, which only takes named tensors.
inline bool isBareModule(const ModelT &model) { return model.signature && model.task.empty(); }

/// Whether the program is the two passes of `kiln.optimize`, whose caller owns the weights.
inline bool isAutograd(const ProgramT &program) {
  return findRole(program.entry_points, EntryRole::Autograd) != nullptr;
}

inline bool describesSpace(PortRole role) {
  return role >= PortRole::SpaceSpans && role <= PortRole::SpaceRngKeys;
}

inline bool belongsToOperand(PortRole role) {
  return role >= PortRole::ModuleInput && role <= PortRole::GradientRows;
}

/// Whether the port is written or read around the backward launches, and not the forward ones.
inline bool belongsToBackward(PortRole role) {
  return role == PortRole::OutputGradient || role == PortRole::GradientRows ||
         role == PortRole::InputGradient || role == PortRole::LossGradient;
}

/// The rows of a sequence of this many tokens.
inline int64_t evaluate(const SequenceRows &rows, int64_t tokens) {
  int64_t groups =
      rows.divisor() == 0 ? 1 : std::max<int64_t>(tokens + rows.offset(), 0) / rows.divisor();
  return groups * rows.multiplier();
}

/// The rows that each sequence has in a space. Nothing if the space is not laid out by sequence.
std::optional<SequenceRows> findSequenceRows(const RowSpaceT &space);

/// The port with this role for one of the signature's inputs or outputs, or null.
const PortT *findOperandPort(const EntryPointT &entry, PortRole role, size_t operand);

/// The operand's Batch or Length axis, or null.
const Axis *findAxis(const OperandT &operand, AxisKind kind);

/// Whether any input has an axis of this kind.
bool hasAxis(const SignatureT &signature, AxisKind kind);

/// The sizes of a padded batch.
struct BatchSize {
  int64_t sequences = 1, length = 1;
};

int64_t extentOf(const Axis &axis, BatchSize size);

/// An extent that is too large to represent is INT64_MAX.
std::vector<int64_t> shapeOf(const OperandT &operand, BatchSize size);

/// Whether the exported program does not hold for this padded length.
bool excludesLength(const SignatureT &signature, int64_t length);

/// The part of verifyProgram that concerns imported models.
void verifySignature(const ProgramT &program, std::string_view source);

} // namespace kiln::pef
