// Gathers the special and added tokens that a checkpoint spreads over as many as four files.
#pragma once

#include "runtime/text/AddedTokens.h"
#include "runtime/text/Vocabulary.h"

#include <nlohmann/json_fwd.hpp>

namespace kiln {

/// The spelling of a special token, which a config gives as a string or as an object.
std::string spellingOfToken(const nlohmann::json &token);

/// The listed tokens in order, then the special tokens of `config` that no list holds. Each has its
/// id in `vocabulary`, or the next free one. A file that does not exist is an empty object.
std::vector<AddedToken> readAddedTokens(const nlohmann::json &config,
                                        const nlohmann::json &addedTokensJson,
                                        const nlohmann::json &tokenizerJson,
                                        const Vocabulary &vocabulary);

} // namespace kiln
