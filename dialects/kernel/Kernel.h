// The kernel dialect: a model as parallel launches.
#pragma once

#include "dialects/graph/Graph.h"

#include "dialects/kernel/Dialect.h.inc"
#include "dialects/kernel/Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/kernel/Attributes.h.inc"

#define GET_OP_CLASSES
#include "dialects/kernel/Ops.h.inc"

namespace kiln::kernel {

/// Adding this rounds to an integer, and leaves that integer in the low bits.
constexpr double integerRounder = 0x1.8p23;
/// The smallest scale of an int16 vector. An element whose square underflows is missing from the
/// vector's norm, and with this scale it rounds to zero.
constexpr double minInt16Scale = 0x1p-61;

/// Returns the panel layout in a tensor's encoding, or null if the tensor is row-major.
PanelsAttr getPanels(mlir::Type type);

/// The bytes that a tensor takes in its layout, with its row space at its bound.
int64_t getByteSize(mlir::Type type);

/// The op that decides the loops of a dispatch's body.
mlir::Operation *getRoot(mlir::Block &body);

/// The argument of a dispatch's body that its `index`-th result overwrites, or null.
mlir::BlockArgument getOverwrittenArgument(mlir::Block &body, unsigned index);

} // namespace kiln::kernel
