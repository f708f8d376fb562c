// Scales and crops an image to the same bytes as Pillow does.
#pragma once

#include "runtime/io/media/Image.h"

namespace kiln {

/// Numbered as Pillow's `Resampling`.
enum class Filter { Lanczos = 1, Bilinear = 2, Bicubic = 3, Box = 4, Hamming = 5 };

/// The filter widens as the image shrinks, which keeps fine detail from aliasing.
Image resize(Image image, Extent size, Filter filter);

/// Black where `size` passes the image.
Image cropCentre(const Image &image, Extent size);

} // namespace kiln
