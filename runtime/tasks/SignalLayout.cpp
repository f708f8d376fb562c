// The sizes come from the keys of config.json that the artifact records.
#include "runtime/tasks/SignalLayout.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/device/Stream.h"

#include <numeric>
#include <utility>

namespace kiln {

static Error unsuitableSignal() {
  return badInput("the artifact's inputs do not suit its model's config; compile it again");
}

/// None if the key is not recorded. A number stands for `count` of itself.
static std::vector<size_t> recordedSizes(const pef::ModelT &model, std::string_view key,
                                         size_t count) {
  const pef::SettingT *setting = pef::findSetting(model.config, key);
  if (!setting)
    return {};
  Json value = parseJson(setting->value, "the artifact's config");
  if (!value.is_array())
    value = Json(count, value);
  auto isSize = [](const Json &size) {
    return size.is_number_unsigned() && size > 0 && size <= 1 << 16;
  };
  if (!std::ranges::all_of(value, isSize) || (count > 0 && value.size() != count))
    throw unsuitableSignal();
  return value.get<std::vector<size_t>>();
}

std::optional<SignalLayout> SignalLayout::of(const pef::ModelT &model) {
  SignalLayout layout;
  layout.positions = model.positions;
  layout.image = recordedSizes(model, "image_size", 2);
  layout.patch = recordedSizes(model, "patch_size", layout.image.size());
  layout.taps = recordedSizes(model, "conv_kernel", 0);
  layout.strides = recordedSizes(model, "conv_stride", layout.taps.size());
  std::vector<size_t> bands = recordedSizes(model, "num_mel_bins", 1);
  if (layout.image.size() != layout.patch.size() || layout.taps.size() != layout.strides.size())
    throw unsuitableSignal();
  if (layout.image.empty() && layout.taps.empty() && bands.empty())
    return std::nullopt;
  layout.form = !layout.image.empty() ? Patches : bands.empty() ? Samples : Bands;
  layout.channels = layout.form == Bands ? bands.front() : 3;
  return layout;
}

const char *SignalLayout::tensorName() const {
  return form == Patches ? "pixel_values" : form == Samples ? "input_values" : "input_features";
}

std::vector<int64_t> SignalLayout::shapeFor(size_t tokens) const {
  std::vector<size_t> shape = {channels, 2 * positions};
  if (form == Patches)
    shape = {channels, image[0], image[1]};
  if (form == Samples) {
    for (size_t i = taps.size(); i-- > 0;)
      tokens = (tokens - 1) * strides[i] + taps[i];
    shape = {tokens};
  }
  return {shape.begin(), shape.end()};
}

std::vector<size_t> SignalLayout::rowsOfConvolutions(size_t samples) const {
  std::vector<size_t> rows = {samples};
  for (size_t i = 0; i < taps.size(); ++i)
    rows.push_back(rows[i] < taps[i] ? 0 : (rows[i] - taps[i]) / strides[i] + 1);
  return rows;
}

size_t SignalLayout::tokensOf(size_t values) const {
  if (form == Samples)
    return rowsOfConvolutions(values).back();
  return values == pef::elementCount(shapeFor(positions)) ? positions : 0;
}

size_t SignalLayout::hop() const {
  return std::accumulate(strides.begin(), strides.end(), size_t{1}, std::multiplies());
}

Sequence SignalLayout::sequenceOf(std::vector<float> signal) const {
  return {.ids = std::vector<int32_t>(tokensOf(signal.size())), .signal = std::move(signal)};
}

void SignalLayout::writePatches(std::span<const float> pixels, std::span<float> rows) const {
  size_t down = image[0] / patch[0], across = image[1] / patch[1];
  size_t width = channels * patch[0] * patch[1];
  if (rows.size() != positions * width || positions < down * across)
    throw unsuitableSignal();
  auto next = std::fill_n(rows.begin(), (positions - down * across) * width, 0.0F);
  for (size_t index = 0; index < down * across; ++index)
    for (size_t channel = 0; channel < channels; ++channel)
      for (size_t line = 0; line < patch[0]; ++line) {
        size_t y = channel * image[0] + index / across * patch[0] + line;
        next = std::copy_n(&pixels[y * image[1] + index % across * patch[1]], patch[1], next);
      }
}

void SignalLayout::write(std::span<const Sequence *const> batch, std::string_view entry,
                         Stream &stream) const {
  if (form == Patches) {
    std::span<float> rows = stream.input<float>(entry, "patches");
    size_t share = rows.size() / batch.size();
    for (size_t i = 0; i < batch.size(); ++i)
      writePatches(batch[i]->signal, rows.subspan(i * share, share));
    for (size_t first = 0; int32_t &row : stream.input<int32_t>(entry, "second_rows"))
      row = static_cast<int32_t>(std::exchange(first, first + positions) + 1);
    return;
  }
  const std::vector<float> &signal = batch.front()->signal;
  std::vector<size_t> rows =
      form == Samples ? rowsOfConvolutions(signal.size()) : std::vector{2 * positions, positions};
  for (size_t i = 0; i + 1 < rows.size(); ++i)
    stream.setRows(fmt::format("signal{}", i), static_cast<int64_t>(rows[i]));
  std::ranges::fill(stream.input<int32_t>(entry, "padded_rows"),
                    form == Samples ? rows.back() : rows.front());
  std::span<float> port = stream.input<float>(entry, "signal");
  if (port.size() != signal.size())
    throw unsuitableSignal();
  std::ranges::copy(signal, port.begin());
}

} // namespace kiln
