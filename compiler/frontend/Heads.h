// The heads. One file defines each, and rows of the table in Model.cpp name its tasks.
#pragma once

#include "compiler/frontend/Encoder.h"

namespace kiln {

/// Each builds the model's entry points.
void buildQuestionAnswering(GraphBuilder &builder, const Encoder &encoder);

} // namespace kiln
