// Recognizes a softmax that a model writes out, so that an attention around it can be fused.

#pragma once

#include "compiler/import/Program.h"

namespace kiln::aten {

/// Replaces exp(x - max(x)) / sum(exp(x - max(x))), with or without the maximum, by softmax(x).
void recognizeSoftmaxes(std::vector<Node> &nodes);

} // namespace kiln::aten
