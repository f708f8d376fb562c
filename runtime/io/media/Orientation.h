// The orientation that a camera records in an image's metadata.
#pragma once

#include "runtime/io/media/Image.h"

#include <optional>
#include <string_view>

namespace kiln {

/// The EXIF tag's value, from 1 to 8.
using Orientation = uint32_t;
constexpr Orientation upright = 1;

/// These return nullopt if the metadata is damaged or has no orientation tag.
std::optional<Orientation> orientationInExif(std::string_view exif);
std::optional<Orientation> orientationInXmp(std::string_view xmp);

Image applyOrientation(Image stored, Orientation orientation);

} // namespace kiln
