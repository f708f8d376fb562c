// The definition of a command-line flag, and the tables of all flags.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

enum class Command { Compile, Run, Inspect, Verify, Tokenize, Serve, Profile, Tune, Cache };

std::string_view nameOf(Command command);

/// Where a flag has an effect, as a set of bits. `compile` and `run` accept each other's flags,
/// `profile` and `tune` accept them all, and `serve` and `verify` accept those of `compile`.
enum FlagRole : unsigned {
  InCompile = 1 << 0,
  InRun = 1 << 1,
  InInspect = 1 << 2,
  InVerify = 1 << 3,
  InTokenize = 1 << 4,
  /// In `run --do_train`.
  InTraining = 1 << 5,
  /// It is fixed at compile time, and `run` checks that the artifact agrees.
  FixedByCompile = 1 << 6,
  /// It is not recorded in the artifact.
  OutputPath = 1 << 7,
  /// Accepted by `compile` and `run` with no effect.
  Compatibility = 1 << 8,
  /// Unsupported, but ignoring it does not change results, so it gives a warning.
  UnsupportedHarmless = 1 << 9,
  /// Unsupported, so it gives an error unless the value matches what Kiln does anyway.
  UnsupportedEssential = 1 << 10,
  InProfile = 1 << 11,
  /// In `tune`, which also forwards every flag that affects the artifact.
  InTune = 1 << 12,
  InCache = 1 << 13,
  /// It says how to read the training data, which a compile needs only for training.
  TrainingData = 1 << 14,
  InServe = 1 << 15,
  /// Controls access to the hub, and may be a secret. It never appears in an artifact, report or
  /// message.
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
  /// The value's metavar in the help. For a Choice, the allowed values, as in "a|b|alias=a".
  std::string_view placeholder;
  double minimum = 0;
  double maximum = 0;
};

struct Flag {
  /// The canonical name followed by its aliases, comma-separated, without leading dashes and with
  /// '_' for '-'.
  std::string_view names;
  FlagType type;
  unsigned roles;
  /// Empty for a hidden flag.
  std::string_view help;
  /// For UnsupportedEssential, the values that are accepted because they have no effect, separated
  /// by '|'.
  std::string_view noOpValues;

  std::string_view name() const { return names.substr(0, names.find(',')); }
  bool hasRole(unsigned anyOf) const { return (roles & anyOf) != 0; }
  bool isUnsupported() const { return hasRole(UnsupportedHarmless | UnsupportedEssential); }
  bool actsIn(Command command) const;
  bool isAcceptedBy(Command command) const;

  /// Parses a value for this flag, or throws an error that names the flag.
  nlohmann::json read(const std::string &text) const;
};

/// Adds the leading dashes: "-b" or "--seed".
std::string dashed(std::string_view name);

std::vector<std::string_view> splitAt(std::string_view text, char separator);

/// Parses the value of a boolean flag. Returns nullopt if `word` is not one.
std::optional<bool> parseBoolFlag(std::string_view word);

std::span<const Flag> kilnFlags();

/// The flags of the Trainer, of its example scripts and of Kiln's interface that this release does
/// not support.
std::span<const Flag> unsupportedFlags();

/// Returns the flag with this name or alias, or null. If two flags share a name, returns the one
/// that `command` accepts.
const Flag *findFlag(std::string_view name, Command command);

} // namespace kiln
