// Which way up a camera was held.
#pragma once

#include "runtime/io/media/Image.h"

#include <optional>
#include <string_view>

namespace kiln {

/// The EXIF tag's value, from 1 to 8.
using Orientation = uint32_t;
constexpr Orientation upright = 1;

/// Nothing if the data lacks the tag or is damaged.
std::optional<Orientation> orientationInExif(std::string_view exif);
std::optional<Orientation> orientationInXmp(std::string_view xmp);

Image turnUpright(Image stored, Orientation orientation);

} // namespace kiln
