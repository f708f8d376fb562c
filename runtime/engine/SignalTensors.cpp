// Drops the samples that a mask hides, and turns bands of frames into frames of bands.
#include "runtime/engine/SignalTensors.h"

#include "runtime/base/Error.h"
#include "runtime/io/checkpoint/TensorSet.h"

#include <numeric>

namespace kiln {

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
