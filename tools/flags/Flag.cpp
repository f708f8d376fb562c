// Looks flags up and reads their values.
#include "tools/flags/Flag.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/EditDistance.h"
#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

namespace kiln {

std::string_view nameOf(Command command) {
  constexpr std::array names{"compile", "run",     "inspect", "verify", "tokenize",
                             "serve",   "profile", "tune",    "cache"};
  return names[static_cast<size_t>(command)];
}

std::string dashed(std::string_view name) {
  return fmt::format("{}{}", name.size() == 1 ? "-" : "--", name);
}

std::vector<std::string_view> splitAt(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    pieces.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), pieces.back().size() + 1));
  }
  return pieces;
}

const Flag *findFlag(std::string_view name, Command command) {
  const Flag *found = nullptr;
  for (std::span<const Flag> table : {kilnFlags(), unsupportedFlags()})
    for (const Flag &flag : table)
      if (flag.names.find(name) != std::string_view::npos &&
          std::ranges::count(splitAt(flag.names, ','), name) != 0)
        if (found = &flag; flag.isAcceptedBy(command))
          return found;
  return found;
}

bool Flag::actsIn(Command command) const {
  if (command == Command::Tune && hasRole(InCompile) && !hasRole(OutputPath))
    return name() != "no_weights";
  constexpr auto rolesByCommand =
      std::to_array<unsigned>({InCompile, InRun | InTraining | FixedByCompile, InInspect, InVerify,
                               InTokenize, InServe, InProfile | FixedByCompile, InTune, InCache});
  return hasRole(rolesByCommand[static_cast<size_t>(command)]);
}

bool Flag::isAcceptedBy(Command command) const {
  using enum Command;
  bool sharesFlags = command == Compile || command == Run || command == Profile || command == Tune;
  bool compiles = command == Serve || command == Verify;
  return actsIn(command) || (compiles && hasRole(InCompile) && !hasRole(OutputPath)) ||
         (sharesFlags &&
          (hasRole(InCompile | InRun | InTraining | Compatibility) || isUnsupported()));
}

/// Accepts the same words as HfArgumentParser in `transformers`.
std::optional<bool> parseBoolFlag(std::string_view word) {
  std::string lower(word);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  for (std::string_view yes : {"true", "t", "yes", "y", "1"})
    if (lower == yes)
      return true;
  for (std::string_view no : {"false", "f", "no", "n", "0"})
    if (lower == no)
      return false;
  return std::nullopt;
}

template <typename Number>
static Json readFlagNumber(const Flag &flag, const std::string &text, std::string_view noun) {
  Number number{};
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  bool inRange = number >= flag.type.minimum && number <= flag.type.maximum;
  if (error != std::errc() || end != text.data() + text.size() || !inRange)
    throw badInput("{} takes {} from {} to {}, not '{}'", dashed(flag.name()), noun,
                   flag.type.minimum, flag.type.maximum, text);
  return number;
}

static Json readFlagChoice(const Flag &flag, const std::string &text) {
  std::vector<std::string> names;
  for (std::string_view choice : splitAt(flag.type.placeholder, '|')) {
    std::vector<std::string_view> aliasAndName = splitAt(choice, '=');
    if (text == aliasAndName.front())
      return aliasAndName.back();
    names.emplace_back(aliasAndName.front());
  }
  throw badInput("{} cannot be '{}'; did you mean '{}'? The values are {}", dashed(flag.name()),
                 text, closestMatch(text, names), fmt::join(names, ", "));
}

Json Flag::read(const std::string &text) const {
  switch (type.kind) {
  case FlagType::Switch:
    if (std::optional<bool> truth = parseBoolFlag(text))
      return *truth;
    throw badInput("{} takes True, False or no value, not '{}'", dashed(name()), text);
  case FlagType::Integer:
    return readFlagNumber<int64_t>(*this, text, "a whole number");
  case FlagType::Real:
    return readFlagNumber<double>(*this, text, "a number");
  case FlagType::Bytes:
    if (std::optional<uint64_t> bytes = parseByteSize(text))
      return formatByteSize(*bytes);
    throw badInput("{} takes a size such as 8GiB or 500MB, not '{}'", dashed(name()), text);
  case FlagType::Choice:
    return readFlagChoice(*this, text);
  default:
    // An empty prompt turns a model's default one off.
    if (text.empty() && !isUnsupported() && name() != "prompt")
      throw badInput("{} needs a value, but was given an empty one", dashed(name()));
    return text;
  }
}

} // namespace kiln
