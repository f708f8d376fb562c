// Reads `pixel_values`, `input_values` or `input_features` as a model's sequences.
#pragma once

#include "runtime/tasks/SignalLayout.h"

namespace kiln {

class SafetensorsFile;

/// Checks the file's names and shapes. Gives its rows, and the tokens of a row without padding.
/// `source` names the file in errors.
std::vector<int64_t> measureSignals(const SafetensorsFile &file, const SignalLayout &layout,
                                    const std::string &source);

/// One row of a file that was measured. It has no tokens if the mask leaves too few samples.
Sequence readSignal(const SafetensorsFile &file, const SignalLayout &layout, size_t row);

} // namespace kiln
