// The description of a flag, and the tables that hold them all.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

enum class Command { Compile, Run, Inspect, Verify, Tokenize, Serve, Profile, Tune };

std::string_view nameOf(Command command);

/// Where a flag has an effect, as a set of bits. `compile` and `run` accept each other's flags,
/// and `profile` and `tune` accept them all.
enum FlagRole : unsigned {
  InCompile = 1 << 0,
  InRun = 1 << 1,
  InInspect = 1 << 2,
  InVerify = 1 << 3,
  InTokenize = 1 << 4,
  /// In `run --do_train`.
  InTraining = 1 << 5,
  /// The compile fixes it, and `run` checks that the artifact agrees.
  FixedByCompile = 1 << 6,
  /// An artifact does not remember it.
  OutputPath = 1 << 7,
  /// Accepted by `compile` and `run` with no effect.
  Compatibility = 1 << 8,
  /// Kiln lacks it and results are the same without it: a warning.
  LackingHarmless = 1 << 9,
  /// Kiln lacks it: an error, unless the value asks for what Kiln does anyway.
  LackingEssential = 1 << 10,
  InProfile = 1 << 11,
  /// In `tune`, which also hands on all that shapes an artifact.
  InTune = 1 << 12,
  InServe = 1 << 15,
  /// Says how to reach the hub, and may be a secret. No artifact, report or message holds it.
  HubAccess = 1 << 16,
};

struct FlagType {
  enum Kind {
    Switch,
    Text,
    /// One value each time that the flag is given.
    Repeated,
    /// All the words up to the next flag.
    List,
    Integer,
    Real,
    Bytes,
    Choice,
  } kind;
  /// What stands for the value in the help. For a Choice, the values, as in "a|b|alias=a".
  std::string_view placeholder;
  double least = 0;
  double most = 0;
};

struct Flag {
  /// The canonical name and then its aliases, between commas, without dashes and with '_' for '-'.
  std::string_view names;
  FlagType type;
  unsigned roles;
  /// Empty for a hidden flag.
  std::string_view help;
  /// For LackingEssential, the values that change nothing, between bars.
  std::string_view neutral;

  std::string_view name() const { return names.substr(0, names.find(',')); }
  bool hasRole(unsigned anyOf) const { return (roles & anyOf) != 0; }
  bool isLacking() const { return hasRole(LackingHarmless | LackingEssential); }
  bool actsIn(Command command) const;
  bool isAcceptedBy(Command command) const;

  /// The value that `text` spells, or an error that names the flag.
  nlohmann::json read(const std::string &text) const;
};

/// "-b" or "--seed".
std::string dashed(std::string_view name);

std::vector<std::string_view> splitAt(std::string_view text, char separator);

/// What `word` means as the value of a switch, if it is one.
std::optional<bool> truthOf(std::string_view word);

std::span<const Flag> kilnFlags();

/// The flags of the Trainer, of its example scripts and of Kiln's interface that this release
/// lacks.
std::span<const Flag> lackingFlags();

/// The flag with this name or alias, or null. Of two with one name, it is the one that `command`
/// accepts.
const Flag *findFlag(std::string_view name, Command command);

} // namespace kiln
