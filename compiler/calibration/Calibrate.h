// Measures what int8 costs a model in accuracy, and decides how to keep that small.
#pragma once

#include "compiler/options/CompileOptions.h"

#include <functional>

namespace kiln {

/// The text of a decision file for a compile in int8, which smooths outlier channels and gives the
/// most sensitive modules the precision `wider`. Without a calibration file it measures on stock
/// text, and gives nothing for a model that cannot take that. `build` writes an artifact.
std::optional<std::string> calibrate(const CompileOptions &options, Precision wider,
                                     const std::function<void(const CompileOptions &)> &build);

} // namespace kiln
