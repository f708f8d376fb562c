// Lowers a model to its plan and the loops of its kernels.
#pragma once

#include "compiler/pipeline/Model.h"
#include "compiler/pipeline/Target.h"

namespace kiln {

struct PlannedModel {
  /// Its module is in the plan dialect.
  ModelGraph plan;
  mlir::OwningOpRef<mlir::ModuleOp> loops;
  /// The plan's tables. Kernels have no address yet.
  pef::ProgramT program;
  /// The decisions that took effect: the requests, amended by the passes' reports.
  Decisions decisions;
};

/// Runs the front end and all passes. Throws for a stated request that a pass cannot honour.
PlannedModel planModel(Session &session, const Model &model, const Target &target,
                       const Decisions &requests);

/// The part of a model that converts its weights: `bind` and the kernels that it launches.
PlannedModel extractBinding(const PlannedModel &model, const Target &host);

} // namespace kiln
