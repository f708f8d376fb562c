// Finds the orientation tag in the first IFD of the EXIF data, and flips and transposes to match.
#include "runtime/io/media/Orientation.h"

#include <algorithm>

namespace kiln {

std::optional<Orientation> orientationInExif(std::string_view exif) {
  using namespace std::string_view_literals;
  constexpr uint64_t orientationTag = 0x112, shortType = 3, entryBytes = 12;
  exif.remove_prefix(exif.starts_with("Exif\0\0"sv) ? 6 : 0);
  bool isBigEndian = exif.starts_with("MM");
  auto number = [&](uint64_t offset, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size && offset + size <= exif.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(exif[offset + (isBigEndian ? i : size - 1 - i)]);
    return value;
  };
  uint64_t directory = number(4, 4);
  for (uint64_t i = 0, entry = directory + 2; i < number(directory, 2); ++i, entry += entryBytes)
    if (number(entry, 2) == orientationTag)
      return number(entry + 8, number(entry + 2, 2) == shortType ? 2 : 4);
  return std::nullopt;
}

std::optional<Orientation> orientationInXmp(std::string_view xmp) {
  for (std::string_view key : {"tiff:Orientation=\"", "tiff:Orientation>"})
    if (size_t at = xmp.find(key); at != std::string_view::npos && at + key.size() < xmp.size())
      return xmp[at + key.size()] - '0';
  return std::nullopt;
}

Image applyOrientation(Image stored, Orientation orientation) {
  if (orientation < 2 || orientation > 8)
    return stored;
  auto [width, height] = stored.size;
  bool transposes = orientation >= 5;
  bool mirrorsX = orientation == 2 || orientation == 3 || orientation >= 7;
  bool mirrorsY = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image turned(transposes ? Extent{height, width} : stored.size);
  for (size_t y = 0; y < height; ++y)
    for (size_t x = 0; x < width; ++x)
      std::copy_n(stored.at(mirrorsX ? width - 1 - x : x, mirrorsY ? height - 1 - y : y),
                  Image::channels, transposes ? turned.at(y, x) : turned.at(x, y));
  return turned;
}

} // namespace kiln
