// The conditions on the inputs' sizes under which an exported program computes what its module
// does.

#pragma once

#include "compiler/import/Tensor.h"

namespace kiln::aten {

/// Parses a guard, which is a Python expression such as `L['input_ids'].size()[1] <= 512`. Returns
/// null for one that only PyTorch's own layouts need.
Term parseGuard(llvm::StringRef text, Terms &terms, const llvm::StringMap<Tensor> &inputs);

} // namespace kiln::aten
