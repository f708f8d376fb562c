// A regular expression from one of a model's files, run by PCRE2.
#pragma once

#include "runtime/io/tokenizer/AlignedText.h"

#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace kiln {

/// Safe to use from many threads at once.
class Regex {
public:
  /// `tokenizers` runs its regular expressions on Oniguruma. PEFT uses Python's `re`, whose syntax
  /// PCRE2 reads as it is.
  enum class Syntax { Literal, Oniguruma, Python };

  /// Throws if the pattern is invalid or unsupported.
  Regex(std::string_view pattern, Syntax syntax);

  /// Returns the matches from left to right, except an empty match right after another match.
  /// Throws if the search backtracks too much. `text` must be valid UTF-8.
  std::vector<ByteRange> findAll(std::string_view text) const;

  /// Like Python's `re.fullmatch`. Throws if the search backtracks too much.
  bool matchesWhole(std::string_view text) const;

  bool mayMatchEmpty() const;

private:
  std::shared_ptr<pcre2_real_code_8> code;
};

/// Translates a regular expression from the syntax of Oniguruma to that of PCRE2.
/// The result is for PCRE2's UTF and multi-line modes. Throws for a construct that has no exact
/// translation here.
std::string translateRegex(std::string_view pattern);

} // namespace kiln
