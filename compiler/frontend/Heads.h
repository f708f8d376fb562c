// The heads. One file defines each, and rows of the table in Model.cpp name its tasks.
#pragma once

#include "compiler/frontend/Encoder.h"

namespace kiln {

/// Builds a model's entry points: "forward", and for training "accumulate", whose loss the passes
/// differentiate.
using Head = std::function<void(GraphBuilder &)>;

Head defineQuestionAnswering(const Encoder &encoder, Config &config);
Head defineMaskedLm(const Encoder &encoder, Config &config);
Head defineCausalLm(const Encoder &encoder, Config &config);

} // namespace kiln
