// An image in 8-bit RGB, read as `transformers` reads it with Pillow.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kiln {

/// Above any camera's, and 400 MB once decoded.
constexpr uint64_t maxImagePixels = 1 << 27;

struct Extent {
  uint32_t width = 0, height = 0;

  bool operator==(const Extent &) const = default;
};

struct Image {
  static constexpr size_t channels = 3;

  Image() = default;
  /// Black. Throws past the limit.
  explicit Image(Extent extent);

  uint8_t *at(size_t x, size_t y) { return &pixels[(y * size.width + x) * channels]; }
  const uint8_t *at(size_t x, size_t y) const { return &pixels[(y * size.width + x) * channels]; }

  Extent size;
  std::vector<uint8_t> pixels;
};

/// Decodes a JPEG or PNG file and turns it upright. Transparency is dropped.
Image readImage(const std::string &source);

} // namespace kiln
