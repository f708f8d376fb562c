// Turns text into a model's token ids, as `AutoTokenizer` would set it up from the same files.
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
  /// The code points of the text that it stands for; (0, 0) for the template's own tokens.
  uint32_t begin = 0, end = 0;
  /// The index of its word in its text; -1 for the template's own tokens.
  int32_t word = -1;
  /// The spaces at the ends of its spelling, if the post-processor trims them from its offsets.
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
};

/// The contents of a tokenizer's file, given its name in a checkpoint directory, if it exists.
using TokenizerFileReader = std::function<std::optional<std::string>(std::string_view name)>;

/// A file's name in a checkpoint directory, and its contents.
struct TokenizerFile {
  std::string name;
  std::string contents;
};

/// The files that a tokenizer is made from, which is what an artifact must embed. Empty if there
/// is no vocabulary. It asks for no file that it does not need. If config.json decides the class,
/// the result's tokenizer_config.json names it.
std::vector<TokenizerFile> collectTokenizerFiles(const TokenizerFileReader &read);

/// The same for an artifact whose tokenizer came from another directory than its config.json. If
/// its class was not recorded, which release 0.1 did not do, the vocabulary tells which it was.
std::vector<TokenizerFile> collectTokenizerFilesApart(const TokenizerFileReader &read,
                                                      std::string_view source);

/// The config's `model_max_length`, or the older `max_len`, unless that stands for no limit.
std::optional<uint32_t> readModelMaxLength(std::span<const TokenizerFile> files);

/// The files that say how an image or a recording is prepared, and how a transcript is searched.
std::vector<TokenizerFile> collectProcessorFiles(const TokenizerFileReader &read);

/// What sentence-transformers changes in the tokenizer that it loads.
struct TokenizerOverrides {
  /// A JSON object of keyword arguments for `AutoTokenizer.from_pretrained`. May be empty.
  std::string arguments;
  /// Its `do_lower_case`, which puts a `Lowercase` before the normalizer.
  bool lowerCases = false;
};

/// Safe to use from many threads at once.
class Tokenizer {
public:
  /// `source` names the directory, hub model or artifact in errors.
  Tokenizer(std::span<const TokenizerFile> files, std::string_view source,
            const TokenizerOverrides &overrides = {});
  Tokenizer(Tokenizer &&) noexcept;
  ~Tokenizer();

  /// The tokens of `text`, before the post-processor, which `encode` runs. `text` is UTF-8.
  std::vector<Token> tokenize(std::string_view text) const;

  /// The same for text that is cut into words already. A byte-level class that has
  /// `add_prefix_space` acts as if it were set. Offsets count from the start of each word.
  std::vector<Token> tokenizeWords(std::span<const std::string> words) const;

  /// The text that tokens stand for. An id that no token has stands for none.
  std::string decode(std::span<const int32_t> ids, bool skipSpecial = false) const;
  /// The same from their spellings, without the clean-up that the config may ask for.
  std::string join(std::span<const std::string> spellings) const;

  /// As the vocabulary has it, such as "##ing" or "Ġthe".
  std::string spelling(int32_t id) const;
  std::optional<int32_t> idOf(std::string_view spelling) const;

  /// At most `count` of the tokens. Those on the truncation side are dropped.
  std::span<const Token> truncate(std::span<const Token> tokens, size_t count) const;

  Encoding encode(std::span<const Token> text) const;
  Encoding encode(std::span<const Token> first, std::span<const Token> second) const;

  /// The number of tokens that the template adds to one text, and to a pair.
  uint32_t singleOverhead() const;
  uint32_t pairOverhead() const;
  /// One more than the greatest id.
  uint32_t vocabularySize() const;
  std::optional<int32_t> maskId() const;
  std::optional<int32_t> unknownId() const;
  Side truncationSide() const;
  Side paddingSide() const;
  bool lowerCases() const;
  /// Whether a token's spelling tells that it continues a word, as WordPiece's "##" does.
  bool marksContinuations() const;

private:
  struct Stages;
  std::unique_ptr<const Stages> stages;
};

} // namespace kiln
