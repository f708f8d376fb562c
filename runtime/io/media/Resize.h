// Resizes and crops an image, with results that are bit-identical to Pillow's.
#pragma once

#include "runtime/io/media/Image.h"

namespace kiln {

/// The values are those of Pillow's `Resampling`.
enum class Filter { Lanczos = 1, Bilinear = 2, Bicubic = 3, Box = 4, Hamming = 5 };

/// Antialiases when it downscales, by widening the filter.
Image resize(Image image, Extent size, Filter filter);

/// Pads with black where `size` is larger than the image.
Image cropCentre(const Image &image, Extent size);

} // namespace kiln
