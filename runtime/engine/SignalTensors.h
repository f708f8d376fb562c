// Reads `pixel_values`, `input_values` or `input_features` as a model's sequences.
#pragma once

#include "runtime/engine/SignalLayout.h"

namespace kiln {

class TensorSet;

/// Checks their names and shapes. Gives the rows, and the tokens of a row without padding.
/// `source` names them in errors.
std::vector<int64_t> measureSignals(const TensorSet &inputs, const SignalLayout &layout,
                                    const std::string &source);

/// One row of inputs that were measured. It has no tokens if the mask leaves too few samples.
Sequence readSignal(const TensorSet &inputs, const SignalLayout &layout, size_t row);

} // namespace kiln
