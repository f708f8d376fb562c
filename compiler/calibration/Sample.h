// The inputs on which int8 is calibrated.
#pragma once

#include "compiler/calibration/Trial.h"

namespace kiln {

/// The sequences of the first rows of a file, which holds what `kiln run --input` takes. Throws for
/// a bad row, and if there is none.
std::vector<Sequence> readSample(Trial &trial, const std::filesystem::path &file);

/// The sequences of a few built-in English sentences, or none if the task takes no such text.
std::vector<Sequence> makeStockSample(Trial &trial);

} // namespace kiln
