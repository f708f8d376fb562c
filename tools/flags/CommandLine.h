// The flags given to one command, with their values read and checked.
#pragma once

#include "runtime/base/Json.h"
#include "tools/flags/Flag.h"

#include <map>
#include <optional>

namespace kiln {

class CommandLine {
public:
  /// `words` follow the command's name. Of a flag that is given twice, the last value counts.
  CommandLine(Command command, std::span<const std::string> words);

  /// If so, no other word has been read.
  bool wantsHelp() const { return helpWanted; }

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

  /// Tells the user of the flags that will have no effect.
  void reportIdleFlags() const;

private:
  Command command;
  bool helpWanted = false;
  std::map<const Flag *, Json> values;
};

std::string helpFor(Command command);

} // namespace kiln
