// Creates and registers Kiln's passes. Passes.td describes each.
#pragma once

#include "dialects/plan/Plan.h"

#include "mlir/Pass/Pass.h"

namespace kiln {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

} // namespace kiln
