// Follows the artifact's SignalInput table.
#include "runtime/engine/SignalLayout.h"

#include "runtime/base/Error.h"
#include "runtime/device/Stream.h"

#include <utility>

namespace kiln {

using pef::PortRole, pef::SignalKind;

static Error unsuitableSignal() {
  return badInput("the artifact's inputs do not match its model's config; compile it again");
}

std::optional<SignalLayout> SignalLayout::of(const pef::ModelT &model) {
  if (!model.signal)
    return std::nullopt;
  SignalLayout layout;
  layout.signal = *model.signal;
  layout.positions = model.positions;
  return layout;
}

const char *SignalLayout::tensorName() const {
  if (kind() == SignalKind::Image)
    return "pixel_values";
  return kind() == SignalKind::Waveform ? "input_values" : "input_features";
}

std::vector<int64_t> SignalLayout::shapeFor(size_t tokens) const {
  if (kind() == SignalKind::Image)
    return {signal.channels, signal.image_size[0], signal.image_size[1]};
  if (kind() == SignalKind::Waveform)
    return {pef::framesFor(signal, tokens)};
  return {signal.channels, pef::framesFor(signal, positions)};
}

size_t SignalLayout::tokensOf(size_t values) const {
  if (kind() != SignalKind::Waveform)
    return values == pef::elementCount(shapeFor(positions)) ? positions : 0;
  return values < signal.receptive_field ? 0 : (values - signal.receptive_field) / hop() + 1;
}

Sequence SignalLayout::sequenceOf(std::vector<float> values) const {
  return {.ids = std::vector<int32_t>(tokensOf(values.size())), .signal = std::move(values)};
}

void SignalLayout::writePatches(std::span<const float> pixels, std::span<float> rows) const {
  const std::vector<uint32_t> &image = signal.image_size, &patch = signal.patch_size;
  size_t down = image[0] / patch[0], across = image[1] / patch[1];
  size_t width = size_t{signal.channels} * patch[0] * patch[1];
  if (rows.size() != positions * width || positions < down * across)
    throw unsuitableSignal();
  auto next = std::fill_n(rows.begin(), (positions - down * across) * width, 0.0F);
  for (size_t index = 0; index < down * across; ++index)
    for (size_t channel = 0; channel < signal.channels; ++channel)
      for (size_t line = 0; line < patch[0]; ++line) {
        size_t y = channel * image[0] + index / across * patch[0] + line;
        next = std::copy_n(&pixels[y * image[1] + index % across * patch[1]], patch[1], next);
      }
}

void SignalLayout::write(std::span<const Sequence *const> batch, pef::EntryRole entry,
                         Stream &stream) const {
  if (kind() == SignalKind::Image) {
    std::span<float> rows = stream.input<float>(entry, PortRole::Patches);
    size_t perImage = rows.size() / batch.size();
    for (size_t i = 0; i < batch.size(); ++i)
      writePatches(batch[i]->signal, rows.subspan(i * perImage, perImage));
    for (size_t first = 0; int32_t &row : stream.input<int32_t>(entry, PortRole::SecondRows))
      row = static_cast<int32_t>(std::exchange(first, first + positions) + 1);
    return;
  }
  const Sequence &audio = *batch.front();
  auto frames = static_cast<int64_t>(audio.signal.size() / signal.channels);
  stream.setSize(pef::InputSize::SignalFrames, frames);
  std::span<float> port = stream.input<float>(entry, PortRole::Signal);
  if (port.size() != audio.signal.size())
    throw unsuitableSignal();
  std::ranges::copy(audio.signal, port.begin());
}

} // namespace kiln
