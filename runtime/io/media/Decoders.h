// The decoders of images. Their errors say what is wrong; the caller adds where.
#pragma once

#include "runtime/io/media/Orientation.h"

namespace kiln {

struct StoredImage {
  Image image;
  Orientation orientation = upright;
};

StoredImage decodeJpeg(std::string_view bytes);
StoredImage decodePng(std::string_view bytes);

} // namespace kiln
