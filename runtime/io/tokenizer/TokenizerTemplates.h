// The post-processors with which the tokenizer classes put special tokens around a text or a pair.
#pragma once

#include "runtime/io/tokenizer/TokenizerDescription.h"

namespace kiln {

/// [CLS] first [SEP] second [SEP].
Json bertTemplate(const TokenizerConfig &config, const TokenizerDescription &description);

/// <s> first </s></s> second </s>. They differ in the keys that name the tokens, and in how they
/// trim offsets.
Json mpNetTemplate(const TokenizerConfig &config, const TokenizerDescription &description);
Json robertaTemplate(const TokenizerConfig &config, const TokenizerDescription &description);
Json xlmRobertaTemplate(const TokenizerConfig &config, const TokenizerDescription &description);

/// Uses the post-processor of tokenizer.json, unless there is none or the arguments set
/// `add_bos_token` or `add_eos_token`.
Json storedTemplate(const TokenizerConfig &config, const TokenizerDescription &description);

/// Puts the tokens of the language and the task before the text.
Json whisperTemplate(const TokenizerConfig &config, const TokenizerDescription &description);

} // namespace kiln
