// Lays out an image or audio as the rows of a model that reads such a signal, and not token ids.
#pragma once

#include "runtime/engine/Sequence.h"
#include "runtime/io/media/Image.h"
#include "runtime/pef/Program.h"

#include <optional>
#include <span>

namespace kiln {

class Stream;

class SignalLayout {
public:
  /// Nothing for a model of text.
  static std::optional<SignalLayout> of(const pef::ModelT &model);

  pef::SignalKind kind() const { return signal.kind; }
  /// The name of the signal's argument in the model's `forward`.
  const char *tensorName() const;
  /// The shape of that argument, without its batch dimension, for a sequence of `tokens` tokens.
  std::vector<int64_t> shapeFor(size_t tokens) const;
  Extent imageSize() const { return {signal.image_size.at(1), signal.image_size.at(0)}; }

  /// The tokens that a signal of this many values gives. Zero if it is too short or has the wrong
  /// size.
  size_t tokensOf(size_t values) const;
  /// The audio frames from the start of one token to the start of the next.
  size_t hop() const { return signal.stride; }

  Sequence sequenceOf(std::vector<float> values) const;

  /// Sets the signal's own row counts and inputs. A batch of audio has one sequence.
  void write(std::span<const Sequence *const> batch, pef::EntryRole entry, Stream &stream) const;

private:
  void writePatches(std::span<const float> pixels, std::span<float> rows) const;

  pef::SignalInputT signal;
  /// The tokens of an image or a spectrogram.
  size_t positions = 0;
};

} // namespace kiln
