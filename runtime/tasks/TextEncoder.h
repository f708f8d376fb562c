// Encodes a text or a pair of texts as one sequence, truncated to the model's length.
#pragma once

#include "runtime/engine/Sequence.h"
#include "runtime/io/tokenizer/Tokenizer.h"

#include <nlohmann/json_fwd.hpp>

namespace kiln {

class TaskModel;

Sequence sequenceOf(const Encoding &encoding);

/// A row's `text_pair`. As in the pipelines, an empty one counts as absent.
std::string_view pairOf(const nlohmann::json &row);

class TextEncoder {
public:
  /// `model` must outlive the encoder.
  explicit TextEncoder(const TaskModel &model);

  /// A pair is truncated as by truncation="longest_first". An empty `pair` counts as absent.
  Sequence encode(std::string_view text, std::string_view pair = "");

  /// Pairs the text with each of the others, and truncates it as truncation="only_first" does.
  std::vector<Sequence> encodeWithEach(std::string_view text, std::span<const std::string> others);

  /// Truncates the tokens to fit, and adds the special tokens.
  Encoding fit(std::span<const Token> tokens);

  /// Throws for ids that the model lacks.
  Sequence check(const Encoding &encoding) const;

  /// Emits one warning for all the texts that were truncated since the last call.
  void reportTruncation(std::string_view source);

private:
  Encoding fitPair(std::span<const Token> first, std::span<const Token> second);
  void count(bool isTruncated);

  const TaskModel &model;
  uint64_t texts = 0, truncated = 0;
};

} // namespace kiln
