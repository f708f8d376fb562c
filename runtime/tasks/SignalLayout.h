// How an image or a recording becomes the rows of a model that reads such a signal, not ids.
#pragma once

#include "runtime/io/media/Image.h"
#include "runtime/pef/Program.h"
#include "runtime/tasks/Sequence.h"

#include <optional>
#include <span>

namespace kiln {

class Stream;

class SignalLayout {
public:
  enum Kind {
    /// The signal is an image's channels in turn. Each patch is a row, after the learnt tokens'.
    Patches,
    /// The signal is samples, of which convolutions make fewer and fewer rows.
    Samples,
    /// The signal is a window of frames, each with all its bands. Two frames make a row.
    Bands,
  };

  /// Nothing for a model of text.
  static std::optional<SignalLayout> of(const pef::ModelT &model);

  Kind kind() const { return form; }
  /// The signal's name and, with `tokens` rows, the shape of one, in the model's `forward`.
  const char *tensorName() const;
  std::vector<int64_t> shapeFor(size_t tokens) const;
  Extent imageSize() const {
    return {static_cast<uint32_t>(image.at(1)), static_cast<uint32_t>(image.at(0))};
  }

  /// The rows that a signal of this many values gives. Zero if it is too short, or of a wrong size.
  size_t tokensOf(size_t values) const;
  /// The samples from the start of one row to that of the next.
  size_t hop() const;

  Sequence sequenceOf(std::vector<float> signal) const;

  /// Sets the signal's own row counts and inputs. A batch of recordings has one.
  void write(std::span<const Sequence *const> batch, std::string_view entry, Stream &stream) const;

private:
  void writePatches(std::span<const float> pixels, std::span<float> rows) const;
  std::vector<size_t> rowsOfConvolutions(size_t samples) const;

  Kind form = Patches;
  /// The rows of any signal but samples.
  size_t positions = 0;
  /// Of a pixels, or of a frame.
  size_t channels = 0;
  /// Height and width.
  std::vector<size_t> image, patch;
  std::vector<size_t> taps, strides;
};

} // namespace kiln
