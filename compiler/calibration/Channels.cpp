// A token's quantization step is set by its largest channels. A first run over the sample finds
// those outliers, and a second measures the step with and without smoothing them.
#include "compiler/calibration/Channels.h"

#include <cmath>
#include <numeric>

namespace kiln {
namespace {

class InputStatistics {
public:
  explicit InputStatistics(const LinearInput &input)
      : profile{input.modules}, squares(input.channels), reciprocals(input.channels, 1) {}

  const std::vector<std::string> &modules() const { return profile.modules; }

  void addChannels(const LinearInput &input) {
    for (size_t i = 0; i < input.elements.size(); ++i)
      squares[i % input.channels] += std::pow(input.elements[i], 2);
  }

  /// The factor is the square root of how far a channel's magnitude exceeds the median. That splits
  /// the excess evenly between activation and weight, as in SmoothQuant with α = 0.5.
  void chooseSmoothing() {
    constexpr size_t maxChannels = 16;
    constexpr double maxFactor = 1024;
    std::vector<size_t> order(squares.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater(),
                      [&](size_t channel) { return std::pair(squares[channel], channel); });
    typical = std::max(squares[order[order.size() / 2]], 1e-30);
    for (size_t channel : std::span(order).first(std::min(maxChannels, order.size())))
      if (double factor = std::pow(squares[channel] / typical, 0.25); factor >= 2) {
        profile.smoothing[channel] = static_cast<int>(std::lround(std::min(factor, maxFactor)));
        reciprocals[channel] = 1.0F / static_cast<float>(profile.smoothing[channel]);
      }
  }

  void addRanges(const LinearInput &input) {
    for (size_t first = 0; first < input.elements.size(); first += input.channels) {
      float low = 0, high = 0, smoothedLow = 0, smoothedHigh = 0;
      for (size_t channel = 0; channel < input.channels; ++channel) {
        float value = input.elements[first + channel];
        low = std::min(low, value);
        high = std::max(high, value);
        smoothedLow = std::min(smoothedLow, value * reciprocals[channel]);
        smoothedHigh = std::max(smoothedHigh, value * reciprocals[channel]);
      }
      profile.noise += std::pow(high - low, 2);
      profile.smoothedNoise += std::pow(smoothedHigh - smoothedLow, 2);
    }
  }

  /// Rounding to a step of s adds a variance of s² / 12.
  InputProfile finish() {
    for (double *noise : {&profile.noise, &profile.smoothedNoise})
      *noise = std::sqrt(*noise / 12 / typical) / 254;
    return profile;
  }

private:
  InputProfile profile;
  std::vector<double> squares;
  std::vector<float> reciprocals;
  /// The median of `squares`.
  double typical = 0;
};

} // namespace

std::vector<InputProfile> profileInputs(Trial &reference, std::span<const Sequence> sample) {
  std::vector<InputStatistics> all;
  auto statisticsOf = [&](const LinearInput &input) -> InputStatistics & {
    auto found = std::ranges::find(all, input.modules, &InputStatistics::modules);
    return found == all.end() ? all.emplace_back(input) : *found;
  };
  reference.run(sample, [&](const LinearInput &input) { statisticsOf(input).addChannels(input); });
  std::ranges::for_each(all, &InputStatistics::chooseSmoothing);
  reference.run(sample, [&](const LinearInput &input) { statisticsOf(input).addRanges(input); });

  std::vector<InputProfile> profiles(all.size());
  std::ranges::transform(all, profiles.begin(), &InputStatistics::finish);
  return profiles;
}

} // namespace kiln
