// Lays out an image or audio input, called a signal, as the rows of a model that does not read
// token ids. Also reads signals from `pixel_values`, `input_values` or `input_features`.
#pragma once

#include "runtime/engine/Sequence.h"
#include "runtime/io/media/Image.h"
#include "runtime/pef/Program.h"

#include <optional>
#include <span>

namespace kiln {

class Stream;
class TensorSet;

class SignalLayout {
public:
  /// Returns nothing for a text model.
  static std::optional<SignalLayout> of(const pef::ModelT &model);

  pef::SignalKind kind() const { return signal.kind; }
  /// The name of the signal's argument in the model's `forward`.
  const char *tensorName() const;
  /// The shape of that argument, without its batch dimension, for a sequence of `tokens` tokens.
  std::vector<int64_t> shapeFor(size_t tokens) const;
  Extent imageSize() const { return {signal.image_size.at(1), signal.image_size.at(0)}; }

  /// The number of tokens that a signal with this many values produces. Zero if it is too short or
  /// has the wrong size.
  size_t tokensOf(size_t values) const;
  /// The number of audio frames between the starts of consecutive tokens.
  size_t hop() const { return signal.stride; }

  Sequence sequenceOf(std::vector<float> values) const;

  /// Sets the signal's own row counts and inputs. A batch of audio has one sequence.
  void write(std::span<const Sequence *const> batch, pef::EntryRole entry, Stream &stream) const;

private:
  void writePatches(std::span<const float> pixels, std::span<float> rows) const;

  pef::SignalInputT signal;
  /// The number of tokens in an image or a spectrogram.
  size_t positions = 0;
};

/// Checks the tensors' names and shapes. Returns the number of rows and the number of tokens in an
/// unpadded row. `source` names the inputs in errors.
std::vector<int64_t> measureSignals(const TensorSet &inputs, const SignalLayout &layout,
                                    const std::string &source);

/// Reads one row of inputs that passed `measureSignals`. It drops masked samples, and transposes a
/// spectrogram to [frames, bands]. The result has no tokens if the mask leaves too few samples.
Sequence readSignal(const TensorSet &inputs, const SignalLayout &layout, size_t row);

} // namespace kiln
