// Finds the text that follows each slot's prompt in a decoder: greedily, or with beams.
#pragma once

#include "runtime/tasks/speech/SearchRules.h"

namespace kiln {

class Decoder;

/// Each slot has its rules, and the logits that follow its prompt. The texts come back without
/// their end tokens.
std::vector<std::vector<int32_t>> searchTexts(Decoder &decoder, const BeamSettings &beams,
                                              std::span<const SearchRules> rules,
                                              std::vector<std::vector<float>> logits);

} // namespace kiln
