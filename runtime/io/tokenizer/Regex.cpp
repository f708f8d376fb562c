// JIT-compiles a pattern where the system allows it, and limits the work of a search.
#include "runtime/io/tokenizer/Regex.h"

#include "runtime/base/Error.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

namespace kiln {

/// The limits for one match. Oniguruma also gives up after ten million retries.
static constexpr uint32_t maxMatchSteps = 10'000'000, maxMatchKibibytes = 64 << 10;

static std::string describePcre2Error(int error) {
  std::array<char, 256> message{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR *>(message.data()), message.size());
  return message.data();
}

using MatchData = std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)>;

Regex::Regex(std::string_view pattern, Syntax syntax) {
  std::string source = syntax == Syntax::Oniguruma ? translateRegex(pattern) : std::string(pattern);
  if (syntax != Syntax::Literal)
    source = fmt::format("(*LF)(*LIMIT_MATCH={})(*LIMIT_HEAP={}){}", maxMatchSteps,
                         maxMatchKibibytes, source);
  uint32_t options = PCRE2_UTF | (syntax == Syntax::Literal ? PCRE2_LITERAL : 0) |
                     (syntax == Syntax::Oniguruma ? PCRE2_MULTILINE : 0);
  int error = 0;
  size_t offset = 0;
  code = {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), options, &error,
                        &offset, nullptr),
          pcre2_code_free};
  if (!code)
    throw badInput("{}", describePcre2Error(error));
  // If this fails, the interpreter runs the pattern.
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
}

std::vector<ByteRange> Regex::findAll(std::string_view text) const {
  MatchData data(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  auto search = [&](size_t from, uint32_t options) {
    return pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK, data.get(), nullptr);
  };
  std::vector<ByteRange> matches;
  for (size_t from = 0; !text.empty();) {
    int status = search(from, 0);
    // JIT code has a small stack, so fall back to the interpreter, which uses the heap.
    if (status == PCRE2_ERROR_JIT_STACKLIMIT)
      status = search(from, PCRE2_NO_JIT);
    if (status == PCRE2_ERROR_NOMATCH)
      break;
    if (status < 0)
      throw badInput(
          "a pattern of the tokenizer exceeds its limit of backtracking on this text: {}",
          describePcre2Error(status));
    const size_t *ends = pcre2_get_ovector_pointer(data.get());
    if (matches.empty() || matches.back().end < ends[1]) {
      matches.push_back({ends[0], ends[1]});
      from = ends[1];
    } else if (from < text.size()) {
      from = skipCodePoint(text, from);
    } else {
      break;
    }
  }
  return matches;
}

bool Regex::matchesWhole(std::string_view text) const {
  MatchData data(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  int status = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0,
                           PCRE2_ANCHORED | PCRE2_ENDANCHORED, data.get(), nullptr);
  if (status < 0 && status != PCRE2_ERROR_NOMATCH)
    throw badInput("{}", describePcre2Error(status));
  return status >= 0;
}

bool Regex::mayMatchEmpty() const {
  uint32_t answer = 0;
  pcre2_pattern_info(code.get(), PCRE2_INFO_MATCHEMPTY, &answer);
  return answer != 0;
}

} // namespace kiln
