// pef::ModelT is the one description of a model: its architecture, head, labels, pooling, prompt
// and tokenizer settings. A compile stores and prints it, and binding compares it.
#pragma once

#include "runtime/io/tokenizer/Tokenizer.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// Whether the model's input is text, and not images or audio.
bool readsText(const pef::ModelT &model);

/// The tokenizer of `files`, with the model's own settings. `source` names the files in errors.
Tokenizer loadTokenizer(const pef::ModelT &model, std::span<const TokenizerFile> files,
                        std::string_view source);

/// Throws if ordinary text can give an id that the model lacks. Published checkpoints do have
/// special tokens past their vocabulary, and only a row that holds one fails.
void requireFittingVocabulary(const pef::ModelT &model, const Tokenizer &tokenizer,
                              std::string_view source);

/// The number of tokens at which the checkpoint says that a text is cut, if it says.
std::optional<uint32_t> findLengthLimit(const pef::TextInputT &text,
                                        std::span<const TokenizerFile> tokenizer);

/// The number of tokens at which the artifact cuts a text by default: that limit, unless the
/// compile was given --max_seq_length.
uint32_t getDefaultLength(const pef::ProgramT &program, const pef::TextInputT &text,
                          std::span<const TokenizerFile> tokenizer);

/// The elements of all parameters.
uint64_t countParameters(const pef::ProgramT &program);

/// The names of the parameters that the artifact's checkpoint lacked.
std::vector<std::string> listMissingParameters(const pef::ProgramT &program);

/// "mean, Dense 384 to 128 with Tanh, Normalize".
std::string spellEmbedding(const pef::EmbeddingT &embedding);

/// The description for people, as rows of a label and a text.
std::vector<std::pair<std::string, std::string>>
spellDescription(const pef::ProgramT &program, std::span<const TokenizerFile> tokenizer);

} // namespace kiln
