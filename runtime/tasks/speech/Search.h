// Generates text with Whisper's decoder, by greedy search or beam search.
#pragma once

#include "runtime/tasks/speech/SearchRules.h"

namespace kiln {

class Decoder;

/// Takes each slot's logits processor and the logits that follow its prompt. Returns the generated
/// tokens without the end token.
std::vector<std::vector<int32_t>> generateTokens(Decoder &decoder, const BeamSettings &beams,
                                                 std::span<const LogitsProcessor> processors,
                                                 std::vector<std::vector<float>> logits);

} // namespace kiln
