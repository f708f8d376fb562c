// Takes a model as far as its plan and the loops of its kernels.
#pragma once

#include "compiler/pipeline/Target.h"

namespace kiln {

struct PlannedModel {
  /// Its module is in the plan dialect.
  ModelGraph plan;
  mlir::OwningOpRef<mlir::ModuleOp> loops;
  /// The plan's tables. Kernels have no address yet.
  pef::ProgramT program;
};

/// Lowers the model as decided.
PlannedModel planModel(Session &session, const Model &model, const Target &target,
                       Decisions &decisions);

/// The part of a model that makes its weights: `bind` and the kernels that it launches.
PlannedModel extractBinding(const PlannedModel &model, const Target &host);

} // namespace kiln
