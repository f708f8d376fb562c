// Completes the decisions about the mesh, before anything else depends on them.
#pragma once

#include "compiler/frontend/Model.h"

namespace kiln {

/// Gives every weight the `shard` that the rules, the usual plan and propagation lead to. Throws,
/// naming the module and the rule, for one that cannot be honoured.
void settleMesh(Decisions &decisions, const Model &model);

} // namespace kiln
