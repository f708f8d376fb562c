// The decoders' errors say what is wrong, and readImage adds the file's name.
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
