// Turns the tokens that Whisper chose into text.
#pragma once

#include "runtime/io/model/GenerationConfig.h"
#include "runtime/io/tokenizer/Tokenizer.h"

namespace kiln {

/// `tokens` are those of all windows, with their timestamps and without their prompts.
std::string decodeTranscript(std::span<const int32_t> tokens, const Tokenizer &tokenizer,
                             const GenerationConfig &config);

} // namespace kiln
