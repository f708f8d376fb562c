// The flags given to one command, with their values parsed and validated.
#pragma once

#include "runtime/base/Json.h"
#include "tools/flags/Flag.h"

#include <map>
#include <optional>

namespace kiln {

class CommandLine {
public:
  /// `words` are the arguments after the command's name. If a flag is repeated, the last value
  /// wins.
  CommandLine(Command command, std::span<const std::string> words);

  /// If true, no other argument has been parsed.
  bool wantsHelp() const { return helpWanted; }

  Command getCommand() const { return command; }
  /// The word after `kiln cache`, or empty.
  const std::string &getAction() const { return action; }

  /// Every -p and every operand that names an artifact. The flag's own value is the last.
  const std::vector<std::string> &getArtifacts() const { return artifacts; }

  void set(std::string_view name, Json value) {
    values[findFlag(name, command)] = std::move(value);
  }
  void erase(std::string_view name) { values.erase(findFlag(name, command)); }

  /// The flag's value, or null if it was not given. `name` is canonical.
  const Json *find(std::string_view name) const;

  template <typename T>
  std::optional<T> get(std::string_view name) const {
    const Json *value = find(name);
    return value ? std::optional<T>(value->get<T>()) : std::nullopt;
  }

  bool isOn(std::string_view name) const { return get<bool>(name).value_or(false); }

  /// Leaves `field` as it is unless the flag was given.
  template <typename T>
  void read(std::string_view name, T &field) const {
    field = get<T>(name).value_or(field);
  }
  template <typename T>
  void read(std::string_view name, std::optional<T> &field) const {
    if (find(name))
      field = get<T>(name);
  }

  /// The items of a flag that takes several words, each of which may be a list with commas.
  std::vector<std::string> getItems(std::string_view name) const;

  /// Warns about the given flags that have no effect.
  void reportUnusedFlags() const;

private:
  void takeOperand(const std::string &operand);
  void translateImageFlags();

  Command command;
  std::string action;
  std::vector<std::string> artifacts;
  bool helpWanted = false;
  std::map<const Flag *, Json> values;
};

std::string helpFor(Command command);

} // namespace kiln
