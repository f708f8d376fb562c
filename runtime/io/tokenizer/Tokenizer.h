// Turns text into a model's token ids, exactly as `AutoTokenizer` would from the same files.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

struct Token {
  int32_t id = 0;
  /// Its offsets in the text, in code points. (0, 0) for the template's special tokens.
  uint32_t begin = 0, end = 0;
  /// The index of its word in its text. -1 for the template's special tokens.
  int32_t word = -1;
  /// The token's leading and trailing spaces, if the post-processor trims them from its offsets.
  uint32_t leadingSpaces = 0, trailingSpaces = 0;
};

enum class Side { Right, Left };

/// One text or a pair of texts inside the template: [CLS] first [SEP] second [SEP].
struct Encoding {
  std::vector<Token> tokens;
  /// All zeros if the model's input names lack `token_type_ids`.
  std::vector<int32_t> types;
  /// The index of the first token of each text.
  uint32_t firstStart = 0, secondStart = 0;
  /// Set by a caller that cut the text before it was encoded.
  bool isTruncated = false;
};

/// Given a file name in a checkpoint directory, returns its contents, or nullopt if it does not
/// exist.
using TokenizerFileReader = std::function<std::optional<std::string>(std::string_view name)>;

/// A file's name in a checkpoint directory, and its contents.
struct TokenizerFile {
  std::string name;
  std::string contents;
};

/// Returns the files that define a tokenizer, which an artifact must embed, or none if there is no
/// vocabulary. It reads only the files that it needs. If config.json determines the tokenizer's
/// class, the class is recorded in the returned tokenizer_config.json.
std::vector<TokenizerFile> collectTokenizerFiles(const TokenizerFileReader &read);

/// The same, for an artifact whose tokenizer and config.json came from different directories.
/// Release 0.1 did not record the class, so in that case it is inferred from the vocabulary.
std::vector<TokenizerFile> collectSeparateTokenizerFiles(const TokenizerFileReader &read,
                                                         std::string_view source);

/// Returns the config's `model_max_length` or the legacy `max_len`, or nullopt if that means no
/// limit.
std::optional<uint32_t> readModelMaxLength(std::span<const TokenizerFile> files);

/// Returns the configs of the image processor or feature extractor, and the generation config.
std::vector<TokenizerFile> collectProcessorFiles(const TokenizerFileReader &read);

/// What sentence-transformers changes in the tokenizer that it loads.
struct TokenizerOverrides {
  /// A JSON object of keyword arguments for `AutoTokenizer.from_pretrained`. May be empty.
  std::string arguments;
  /// Its `do_lower_case`, which prepends a `Lowercase` step to the normalizer.
  bool lowerCases = false;
  /// Prefixes such as "[Q] ". One that the vocabulary has, whole or as its first word, becomes a
  /// special token unless it is tokenized as itself already.
  std::vector<std::string> markers;
};

/// Safe to use from many threads at once.
class Tokenizer {
public:
  /// `source` names the directory, hub model or artifact in errors.
  Tokenizer(std::span<const TokenizerFile> files, std::string_view source,
            const TokenizerOverrides &overrides = {});
  Tokenizer(Tokenizer &&) noexcept;
  ~Tokenizer();

  /// Tokenizes UTF-8 `text` without the post-processor, which `encode` applies.
  std::vector<Token> tokenize(std::string_view text) const;

  /// The tokens of a start of `text`, if there are more than `count` and the rest of the text
  /// cannot change those. Otherwise all its tokens.
  std::vector<Token> tokenizeStart(std::string_view text, size_t count) const;

  /// The same as `tokenize`, for text that is already split into words (`is_split_into_words`). A
  /// byte-level class that has `add_prefix_space` acts as if it were set. Offsets are relative to
  /// each word.
  std::vector<Token> tokenizeWords(std::span<const std::string> words) const;

  /// Converts ids to text. Ids that are not in the vocabulary are skipped.
  std::string decode(std::span<const int32_t> ids, bool skipSpecial = false) const;
  /// Like `convert_tokens_to_string`. It skips the clean-up that the config may ask for.
  std::string join(std::span<const std::string> tokenTexts) const;

  /// Returns the token's string in the vocabulary, such as "##ing" or "Ġthe".
  std::string idToToken(int32_t id) const;
  std::optional<int32_t> tokenToId(std::string_view tokenText) const;

  /// Keeps at most `count` tokens, dropping those on the truncation side.
  std::span<const Token> truncate(std::span<const Token> tokens, size_t count) const;

  Encoding encode(std::span<const Token> text) const;
  Encoding encode(std::span<const Token> first, std::span<const Token> second) const;

  /// The number of special tokens that the template adds to one text, and to a pair.
  uint32_t numSpecialTokensSingle() const;
  uint32_t numSpecialTokensPair() const;
  /// One more than the greatest id.
  uint32_t vocabularySize() const;
  std::optional<int32_t> maskId() const;
  std::optional<int32_t> unknownId() const;
  std::optional<int32_t> endId() const;
  Side truncationSide() const;
  Side paddingSide() const;
  bool lowerCases() const;
  /// Whether a token that continues a word has a prefix, such as WordPiece's "##".
  bool hasContinuingSubwordPrefix() const;

private:
  struct Stages;
  std::unique_ptr<Stages> stages;
};

} // namespace kiln
