// Formats Provenance.flags as a POSIX shell command.
#include "runtime/pef/CompileCommand.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <algorithm>
#include <cctype>

namespace kiln {

static std::string quoteForShell(std::string_view text) {
  auto isPlain = [](unsigned char letter) {
    return std::isalnum(letter) || std::string_view("_-+=/.,:@").find(letter) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, isPlain))
    return std::string(text);
  std::string word = "'";
  for (char letter : text)
    word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + "'";
}

static void appendFlag(std::string &command, const std::string &name, const Json &value) {
  std::string flag = (name.size() == 1 ? "-" : "--") + name;
  if (value.is_array()) {
    for (const Json &item : value)
      appendFlag(command, name, item);
  } else if (value.is_boolean()) {
    command += " " + quoteForShell(value.get<bool>() ? flag : flag + "=False");
  } else if (!value.is_null()) {
    std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    // A value that looks like a flag stays a value only when it is attached.
    command += text.starts_with('-') ? " " + quoteForShell(flag + "=" + text)
                                     : " " + quoteForShell(flag) + " " + quoteForShell(text);
  }
}

std::string compileCommand(const pef::ProgramT &program, const std::vector<FlagChange> &changes) {
  std::string command = "kiln compile";
  for (const auto &flag : program.provenance->flags)
    if (std::ranges::find(changes, flag->key, &FlagChange::flag) == changes.end())
      appendFlag(command, flag->key, parseJson(flag->value, "the artifact's flag " + flag->key));
  for (const FlagChange &change : changes)
    if (change.value)
      appendFlag(command, change.flag, *change.value);
  return command + " -o new.pef";
}

} // namespace kiln
