// CLI11 cannot express two of the syntax rules: '-' equals '_' in a name, and a boolean flag
// consumes the next argument only if that is a boolean. So the arguments are normalized first.
#include "tools/flags/Respelling.h"

#include "runtime/base/EditDistance.h"
#include "runtime/base/Error.h"

#include <algorithm>
#include <cctype>
#include <optional>

namespace kiln {

/// "-" and negative numbers are values.
static bool looksLikeFlag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word[1] != '.' &&
         !std::isdigit(static_cast<unsigned char>(word[1]));
}

static Error unknownFlag(Command command, std::string_view typed, std::string_view name) {
  std::vector<std::string> names;
  for (std::span<const Flag> table : {kilnFlags(), unsupportedFlags()})
    for (const Flag &flag : table)
      if (flag.isAcceptedBy(command))
        for (std::string_view alias : splitAt(flag.names, ','))
          names.emplace_back(alias);
  // argparse accepts a prefix of a flag's name, so existing scripts may contain one.
  auto completed = std::ranges::find_if(names, [&](const std::string &candidate) {
    return name.size() > 2 && candidate.starts_with(name);
  });
  return badInput("`kiln {0}` has no flag {1}; did you mean {2}? See `kiln {0} --help`",
                  nameOf(command), typed,
                  dashed(completed != names.end() ? *completed : closestMatch(name, names)));
}

/// The flag that `word` names, and the value attached to it: "--seed=1", "-O2".
static std::pair<const Flag *, std::optional<std::string>> splitFlagWord(Command command,
                                                                         const std::string &word) {
  std::string typed = word.substr(0, word.find('='));
  bool isLong = typed.starts_with("--");
  std::string name = typed.substr(isLong ? 2 : 1);
  std::ranges::replace(name, '-', '_');
  const Flag *flag = findFlag(name, command);
  std::optional<std::string> value;
  if (typed.size() < word.size())
    value = word.substr(typed.size() + 1);
  if (!flag && !isLong) {
    flag = findFlag(word.substr(1, 1), command);
    value = word.substr(2);
  }
  if (!flag || !flag->isAcceptedBy(command))
    throw unknownFlag(command, typed, name);
  return {flag, value};
}

NormalizedArguments normalizeArguments(Command command, std::span<const std::string> words) {
  NormalizedArguments result;
  for (auto next = words.begin(); next != words.end();) {
    const std::string &word = *next++;
    if (word == "--") {
      result.words.insert(result.words.end(), next - 1, words.end());
      break;
    }
    if (!looksLikeFlag(word)) {
      result.words.push_back(word);
      continue;
    }
    auto [flag, value] = splitFlagWord(command, word);
    auto valueFollows = [&] { return next != words.end() && !looksLikeFlag(*next); };
    if (!value && flag->type.kind == FlagType::Switch)
      value = valueFollows() && parseBoolFlag(*next).has_value() ? *next++ : "True";
    if (!value && !valueFollows())
      throw badInput("{} needs a value", word);
    result.flags.insert(flag);
    result.words.insert(result.words.end(), {dashed(flag->name()), value ? *value : *next++});
    while (flag->type.kind == FlagType::List && valueFollows())
      result.words.insert(result.words.end(), {dashed(flag->name()), *next++});
  }
  return result;
}

} // namespace kiln
