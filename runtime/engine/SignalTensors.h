// Reads `pixel_values`, `input_values` or `input_features` as a model's sequences.
#pragma once

#include "runtime/engine/SignalLayout.h"

namespace kiln {

class TensorSet;

/// Checks the tensors' names and shapes. Returns the number of rows and the number of tokens in an
/// unpadded row. `source` names the inputs in errors.
std::vector<int64_t> measureSignals(const TensorSet &inputs, const SignalLayout &layout,
                                    const std::string &source);

/// Reads one row of inputs that passed `measureSignals`. It drops masked samples, and transposes a
/// spectrogram to [frames, bands]. The result has no tokens if the mask leaves too few samples.
Sequence readSignal(const TensorSet &inputs, const SignalLayout &layout, size_t row);

} // namespace kiln
