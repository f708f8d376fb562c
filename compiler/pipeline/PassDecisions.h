// The driver's side of the exchange with the passes: requests go in as attributes, and what took
// effect comes back as reports.
#pragma once

#include "compiler/decisions/Decisions.h"
#include "dialects/graph/Graph.h"
#include "passes/DecisionReport.h"

namespace kiln {

/// The form in which the passes read a site's decisions.
graph::DecisionsAttr toAttribute(mlir::MLIRContext *context, const OpDecisions &op,
                                 const ProgramDecisions &program, const ModelOutline &outline);
graph::MeshAttr toAttribute(mlir::MLIRContext *context, const ProgramDecisions &program);

/// Records in `decisions` what a pass has reported. Throws a user error if the pass rejected a
/// request, or declined one that a decision file states.
void recordReport(const DecisionReport &report, Decisions &decisions);

} // namespace kiln
