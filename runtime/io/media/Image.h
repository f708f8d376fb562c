// Loads an image as 8-bit RGB, with the same result as `transformers` gets from Pillow.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln {

/// More than any camera produces. An image this large takes 400 MB once decoded.
constexpr uint64_t maxImagePixels = 1 << 27;

struct Extent {
  uint32_t width = 0, height = 0;

  bool operator==(const Extent &) const = default;
};

struct Image {
  static constexpr size_t channels = 3;

  Image() = default;
  /// Creates a black image. Throws if it has more than maxImagePixels.
  explicit Image(Extent extent);

  uint8_t *at(size_t x, size_t y) { return &pixels[(y * size.width + x) * channels]; }
  const uint8_t *at(size_t x, size_t y) const { return &pixels[(y * size.width + x) * channels]; }

  Extent size;
  std::vector<uint8_t> pixels;
};

/// Decodes a JPEG or PNG file and applies its EXIF orientation. The alpha channel is dropped.
Image readImage(const std::string &source);

} // namespace kiln
