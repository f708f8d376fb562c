// All ops of the graph dialect.
include "dialects/graph/ProgramOps.td"
include "dialects/graph/LayerOps.td"
include "dialects/graph/AttentionOps.td"
include "dialects/graph/SignalOps.td"
include "dialects/graph/LossOps.td"
include "dialects/graph/GradientOps.td"
include "dialects/graph/OptimizerOps.td"
include "dialects/graph/MeshOps.td"
