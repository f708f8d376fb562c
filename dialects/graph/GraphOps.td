// All ops of the graph dialect.
include "dialects/graph/ProgramOps.td"
include "dialects/graph/LayerOps.td"
include "dialects/graph/AttentionOps.td"
include "dialects/graph/DistanceOps.td"
include "dialects/graph/PoolingOps.td"
include "dialects/graph/LossOps.td"
include "dialects/graph/GradientOps.td"
include "dialects/graph/OptimizerOps.td"
