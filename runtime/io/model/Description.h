// Functions on pef::ModelT, the single description of a model: its architecture, head, labels,
// pooling, prompt and tokenizer settings. The compiler stores and prints it, and binding compares
// it.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/tokenizer/Tokenizer.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// Whether the model's input is text, and not images, audio or named tensors alone.
bool readsText(const pef::ModelT &model);

/// The tokenizer of `files`, with the model's own settings. `source` names the files in errors.
Tokenizer loadTokenizer(const pef::ModelT &model, std::span<const TokenizerFile> files,
                        std::string_view source);

/// Throws if ordinary text can produce an id outside the model's vocabulary. Special tokens are
/// exempt, because published checkpoints do have some past their vocabulary. Only an input that
/// contains one fails.
void requireFittingVocabulary(const pef::ModelT &model, const Tokenizer &tokenizer,
                              std::string_view source);

/// The checkpoint's truncation length in tokens, if it specifies one.
std::optional<uint32_t> findLengthLimit(const pef::TextInputT &text,
                                        std::span<const TokenizerFile> tokenizer);

/// The same for a query, where `findLengthLimit` gives that of a document.
std::optional<uint32_t> findQueryLimit(const pef::TextInputT &text,
                                       std::span<const TokenizerFile> tokenizer);

/// The greater of those two limits, and at most `ceiling`.
uint32_t findLongestText(const pef::TextInputT &text, std::span<const TokenizerFile> tokenizer,
                         uint32_t ceiling);

/// The artifact's default truncation length: the checkpoint's limit, unless --max_seq_length was
/// given at compile time.
uint32_t getDefaultLength(const pef::ProgramT &program, const pef::TextInputT &text,
                          std::span<const TokenizerFile> tokenizer);

/// The total number of elements in all parameters.
uint64_t countParameters(const pef::ProgramT &program);

/// The names of the parameters that the artifact's checkpoint lacked.
std::vector<std::string> listMissingParameters(const pef::ProgramT &program);

/// For example, "mean, 2_Dense from 384 to 128, Tanh, normalized".
std::string formatEmbedding(const pef::EmbeddingT &embedding);

/// The prompts and the settings for the results, under their names in sentence-transformers. One
/// that the model lacks is null.
Json describeSentenceSettings(const pef::ModelT &model);

/// A human-readable description, as pairs of a label and a text.
std::vector<std::pair<std::string, std::string>>
formatDescription(const pef::ProgramT &program, std::span<const TokenizerFile> tokenizer);

} // namespace kiln
