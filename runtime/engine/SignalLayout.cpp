// Follows the artifact's SignalInput table.
#include "runtime/engine/SignalLayout.h"

#include "runtime/base/Error.h"
#include "runtime/device/Stream.h"
#include "runtime/io/checkpoint/Tensor.h"

#include <numeric>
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

std::vector<int64_t> measureSignals(const TensorSet &inputs, const SignalLayout &layout,
                                    const std::string &source) {
  // Whisper's `forward` also accepts a mask, but ignores it.
  std::vector<std::string_view> names = {layout.tensorName(), "labels"};
  if (layout.kind() != pef::SignalKind::Image)
    names.emplace_back("attention_mask");
  if (layout.kind() == pef::SignalKind::Spectrogram)
    names.emplace_back("decoder_input_ids");
  for (const Tensor &tensor : inputs.tensors())
    if (std::ranges::count(names, tensor.name) == 0)
      throw badInput("'{}': the model has no input '{:.80}'; it reads {}", source, tensor.name,
                     names.front());
  const Tensor *signals = inputs.find(names.front());
  if (!signals || signals->shape.empty() || signals->bytes.empty())
    throw badInput("'{}' has no tensor {} with a row in it", source, names.front());

  std::vector<int64_t> wanted = layout.shapeFor(1), shape = signals->shape;
  wanted.insert(wanted.begin(), shape.front());
  bool isWaveform = layout.kind() == pef::SignalKind::Waveform;
  if (isWaveform ? shape.size() != 2 || shape[1] < wanted[1] : shape != wanted)
    throw badInput("'{}': {} has the shape {}, but must have {}{}", source, names.front(),
                   shapeText(shape), shapeText(wanted), isWaveform ? " or longer rows" : "");
  if (const Tensor *mask = inputs.find("attention_mask");
      isWaveform && mask && mask->shape != shape)
    throw badInput("'{}': attention_mask has the shape {}, but input_values has {}", source,
                   shapeText(mask->shape), shapeText(shape));
  return {shape[0], static_cast<int64_t>(layout.tokensOf(signals->elementCount() / shape[0]))};
}

static std::vector<float> withoutMasked(std::span<const float> samples, const Tensor &mask,
                                        size_t row) {
  std::vector<int32_t> maskValues(samples.size());
  mask.read(maskValues, row * maskValues.size());
  auto end = std::ranges::find_if(maskValues, [](int32_t value) { return value != 1; });
  if (std::any_of(end, maskValues.end(), [](int32_t value) { return value != 0; }))
    throw badInput("attention_mask must hold ones, and then zeros");
  return {samples.begin(), samples.begin() + (end - maskValues.begin())};
}

Sequence readSignal(const TensorSet &inputs, const SignalLayout &layout, size_t row) {
  const Tensor &signals = *inputs.find(layout.tensorName());
  std::vector<float> signal(signals.elementCount() / signals.shape[0]);
  signals.read(signal, row * signal.size());
  if (const Tensor *mask = inputs.find("attention_mask");
      mask && layout.kind() == pef::SignalKind::Waveform)
    signal = withoutMasked(signal, *mask, row);
  if (layout.kind() == pef::SignalKind::Spectrogram) {
    size_t bands = signals.shape[1], frames = signals.shape[2];
    std::vector<float> byBand = signal;
    for (size_t i = 0; i < signal.size(); ++i)
      signal[i] = byBand[i % bands * frames + i / bands];
  }
  Sequence sequence = layout.sequenceOf(std::move(signal));
  sequence.columns.resize(sequence.ids.size());
  std::iota(sequence.columns.begin(), sequence.columns.end(), 0);
  return sequence;
}

} // namespace kiln
