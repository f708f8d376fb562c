// The last stage of encoding, which adds special tokens around a text or a pair, and trims offsets.
#pragma once

#include "runtime/io/tokenizer/Steps.h"
#include "runtime/io/tokenizer/Tokenizer.h"

#include <array>

namespace kiln {

class PostProcessor {
public:
  /// Without `hasTypes`, every token has type 0.
  PostProcessor(std::span<const Step> steps, bool hasTypes);

  Encoding encode(std::span<const Token> text) const;
  Encoding encode(std::span<const Token> first, std::span<const Token> second) const;

  uint32_t numSpecialTokensSingle() const { return single.size() - 1; }
  uint32_t numSpecialTokensPair() const { return pair.size() - 2; }
  /// Whether it needs the tokens' counts of leading and trailing spaces.
  bool trimsOffsets() const { return !trims.empty(); }

private:
  struct Item {
    enum Kind : uint8_t { Special, FirstText, SecondText };
    Kind kind;
    int32_t type;
    int32_t id = 0;
  };
  using Template = std::vector<Item>;

  /// `trim_offsets`: excludes a token's spaces from its offsets.
  struct Trim {
    /// Keeps one leading space, which may be the one that `add_prefix_space` added.
    bool keepsPrefixSpace;
    /// For each text, whether it still starts with its own token, not a special one, when this trim
    /// runs.
    std::array<bool, 2> startsWithText;

    void apply(std::span<Token> text, bool isSecond) const;
  };

  static Template readTemplate(const Step &step, std::string_view key, bool isPair);
  void readFixedTemplates(const Step &step);
  Encoding fill(const Template &items, std::span<const Token> first,
                std::span<const Token> second) const;

  Template single{{Item::FirstText, 0}}, pair{{Item::FirstText, 0}, {Item::SecondText, 1}};
  std::vector<Trim> trims;
};

} // namespace kiln
