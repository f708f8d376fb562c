// Measures how much accuracy a model loses in int8, and decides how to keep that loss small.
#pragma once

#include "compiler/calibration/Trial.h"

namespace kiln {

struct CalibrationSettings {
  /// The sample inputs. Without a file, a few built-in English sentences are used.
  std::optional<std::filesystem::path> file;
  DataOptions format;
  /// Whether outlier channels may be smoothed.
  bool allowSmoothing = true;
};

/// Returns the text of a decision file for an int8 compile, which smooths outlier channels and
/// gives the most sensitive modules the precision `wider`. Returns nothing if there is no file and
/// the model cannot take the built-in sentences.
std::optional<std::string> calibrate(const CalibrationSettings &settings, Precision wider,
                                     const TrialBuilder &build);

} // namespace kiln
