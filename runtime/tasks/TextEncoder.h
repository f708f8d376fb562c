// Encodes a text or a pair of texts as one sequence, truncated to the model's length.
#pragma once

#include "runtime/engine/Sequence.h"
#include "runtime/io/tokenizer/Tokenizer.h"

#include <nlohmann/json_fwd.hpp>

#include <mutex>

namespace kiln {

class TaskModel;
struct RunOptions;

Sequence sequenceOf(const Encoding &encoding);

/// A row's `text_pair`. As in the pipelines, an empty one counts as absent.
std::string_view pairOf(const nlohmann::json &row);

/// The prompt that the row's `prompt_name` names, or else `otherwise`.
std::string promptOfRow(const nlohmann::json &row, const TaskModel &model,
                        const std::string &otherwise);

/// The row's `prompt_name`, or else --prompt_name, or else empty.
std::string promptNameOfRow(const nlohmann::json &row, const RunOptions &options);

/// The length limit of a query if that name is "query", and else that of a document.
uint32_t lengthOfRow(const nlohmann::json &row, const TaskModel &model, const RunOptions &options);

/// Throws unless `ids` is a list of the tokenizer's ids.
std::vector<int32_t> readTokenIds(const nlohmann::json &ids, const Tokenizer &tokenizer);

/// Safe to use from many threads at once.
class TextEncoder {
public:
  /// `model` must outlive the encoder.
  explicit TextEncoder(const TaskModel &model);

  /// A pair is truncated as by truncation="longest_first". An empty `pair` counts as absent.
  Sequence encode(std::string_view text, std::string_view pair = "");

  /// Encodes `prompt` and the row's `text` and `text_pair`, and follows its `truncation_direction`
  /// and `max_length`. The latter defaults to `length`, or else to the model's limit.
  ///
  /// The server and Python may give three more fields. `input_ids` replaces a missing `text`, and
  /// gets no special tokens unless there is a prompt. With `is_pair`, an empty `text_pair` counts.
  /// `max_pair_length` limits the tokens of `text_pair`.
  Sequence encodeRow(const nlohmann::json &row, std::string_view prompt,
                     std::optional<uint32_t> length = std::nullopt);

  /// Pairs the text with each of the others, and truncates it as truncation="only_first" does.
  std::vector<Sequence> encodeWithEach(std::string_view text, std::span<const std::string> others);

  /// Truncates the tokens to fit, and adds the special tokens.
  Encoding fit(std::span<const Token> tokens);

  /// Throws for ids that the model lacks.
  Sequence check(const Encoding &encoding) const;

  /// Emits one warning for all the texts that were truncated since the last call, or none if
  /// `source` is empty.
  void reportTruncation(std::string_view source);

private:
  struct Limit {
    uint32_t length;
    Side side;
    uint32_t pairLength = UINT32_MAX;

    template <typename T>
    std::span<const T> keep(std::span<const T> items, size_t count) const {
      count = std::min(count, items.size());
      return side == Side::Right ? items.first(count) : items.last(count);
    }
  };

  struct Tally {
    uint64_t texts = 0, truncated = 0;
    /// Among the limits that cut a text.
    uint32_t leastLimit = UINT32_MAX, greatestLimit = 0;
  };

  Limit defaultLimit() const;
  Limit limitOf(const nlohmann::json &row, std::optional<uint32_t> length) const;
  /// Enough of the text's tokens to cut it to the limit, and to see if it was cut.
  std::vector<Token> tokenize(std::string_view text, const Limit &limit) const;
  Encoding fit(std::span<const Token> tokens, const Limit &limit);
  Encoding fitPair(std::string_view text, std::string_view pair, const Limit &limit);
  Sequence fitIds(std::span<const int32_t> ids, const Limit &limit);
  /// Returns `isTruncated`.
  bool count(bool isTruncated, uint32_t limit);

  const TaskModel &model;
  std::mutex tallyMutex;
  Tally tally;
};

} // namespace kiln
