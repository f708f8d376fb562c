// Resizing is a separable fixed-point filter: a horizontal and a vertical pass, with rounding to
// bytes in between.
#include "runtime/io/media/Resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

namespace kiln {
namespace {

/// Leaves room in 32 bits for a byte, a sign and a filter's overshoot.
constexpr int weightBits = 22;
constexpr int32_t roundingHalf = 1 << (weightBits - 1);

double radiusOf(Filter filter) {
  if (filter == Filter::Box)
    return 0.5;
  return filter == Filter::Lanczos ? 3 : filter == Filter::Bicubic ? 2 : 1;
}

double evaluateFilter(Filter filter, double x) {
  if (filter == Filter::Box)
    return x > -0.5 && x <= 0.5 ? 1 : 0;
  x = std::abs(x);
  if (x >= radiusOf(filter))
    return 0;
  if (filter == Filter::Bilinear)
    return 1 - x;
  if (filter == Filter::Bicubic) {
    constexpr double a = -0.5;
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
  }
  auto sinc = [](double t) {
    return t == 0 ? 1 : std::sin(t * std::numbers::pi) / (t * std::numbers::pi);
  };
  if (filter == Filter::Hamming)
    return sinc(x) * (0.54F + 0.46F * std::cos(x * std::numbers::pi));
  return sinc(x) * sinc(x / 3);
}

/// The weights of the source pixels, from `first` on, that contribute to one output pixel.
struct Taps {
  size_t first;
  std::vector<int32_t> weights;
};

std::vector<Taps> findTaps(uint32_t from, uint32_t to, Filter filter) {
  double scale = static_cast<double>(from) / to, spread = std::max(scale, 1.0);
  double radius = radiusOf(filter) * spread;
  std::vector<Taps> all(to);
  std::vector<double> exact;
  for (size_t index = 0; index < to; ++index) {
    double centre = (index + 0.5) * scale;
    auto first = static_cast<size_t>(std::max(std::floor(centre - radius + 0.5), 0.0));
    auto end = std::min<size_t>(static_cast<size_t>(std::floor(centre + radius + 0.5)), from);
    exact.clear();
    for (size_t source = first; source < end; ++source)
      exact.push_back(evaluateFilter(filter, (source - centre + 0.5) * (1 / spread)));
    double total = std::accumulate(exact.begin(), exact.end(), 0.0);
    all[index].first = first;
    for (double weight : exact)
      all[index].weights.push_back(std::lround(weight / total * (1 << weightBits)));
  }
  return all;
}

uint8_t byteOfSum(int32_t sum) { return std::clamp(sum >> weightBits, 0, 255); }

Image resizeRows(const Image &image, uint32_t width, Filter filter) {
  std::vector<Taps> columns = findTaps(image.size.width, width, filter);
  Image result({width, image.size.height});
  uint8_t *out = result.pixels.data();
  for (size_t y = 0; y < image.size.height; ++y) {
    for (const Taps &taps : columns) {
      std::array<int32_t, Image::channels> sums{roundingHalf, roundingHalf, roundingHalf};
      const uint8_t *source = image.at(taps.first, y);
      for (int32_t weight : taps.weights)
        for (int32_t &sum : sums)
          sum += weight * *source++;
      out = std::ranges::transform(sums, out, byteOfSum).out;
    }
  }
  return result;
}

Image resizeColumns(const Image &image, uint32_t height, Filter filter) {
  Image result({image.size.width, height});
  uint8_t *out = result.pixels.data();
  std::vector<int32_t> sums(image.size.width * Image::channels);
  for (const Taps &taps : findTaps(image.size.height, height, filter)) {
    std::ranges::fill(sums, roundingHalf);
    const uint8_t *source = image.at(0, taps.first);
    for (int32_t weight : taps.weights)
      for (int32_t &sum : sums)
        sum += weight * *source++;
    out = std::ranges::transform(sums, out, byteOfSum).out;
  }
  return result;
}

} // namespace

Image resize(Image image, Extent size, Filter filter) {
  // The order of the passes affects rounding, so it follows Pillow: the vertical pass comes first
  // if that saves much work.
  int64_t fewerRows = int64_t{image.size.height} - size.height;
  if (fewerRows > 0 && fewerRows > 2 * (int64_t{image.size.width} - size.width))
    image = resizeColumns(image, size.height, filter);
  if (size.width != image.size.width)
    image = resizeRows(image, size.width, filter);
  if (size.height != image.size.height)
    image = resizeColumns(image, size.height, filter);
  return image;
}

Image cropCentre(const Image &image, Extent size) {
  int64_t left = (int64_t{image.size.width} - size.width) >> 1;
  int64_t top = (int64_t{image.size.height} - size.height) >> 1;
  Image result(size);
  for (int64_t y = 0; y < size.height; ++y)
    for (int64_t x = 0; x < size.width; ++x)
      if (x + left >= 0 && x + left < image.size.width && y + top >= 0 &&
          y + top < image.size.height)
        std::copy_n(image.at(x + left, y + top), Image::channels, result.at(x, y));
  return result;
}

} // namespace kiln
