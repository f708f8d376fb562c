// Turns an image into `pixel_values`, as the image processors of ViT and DeiT do.
#pragma once

#include "runtime/io/media/ProcessorConfig.h"
#include "runtime/io/media/Resize.h"

#include <array>

namespace kiln {

class ImageProcessor {
public:
  /// `family` is the model's type, whose processor gives the defaults unless the config names
  /// another. `wanted` is the model's size.
  ImageProcessor(const ProcessorFileReader &read, std::string_view family, Extent wanted);

  /// Resizes and crops. Throws if that does not give the model's size.
  Image fit(Image image) const;

  /// The values of each channel in turn, row by row.
  std::vector<float> normalize(const Image &image) const;

private:
  Extent scaledSize(Extent original) const;

  Extent wanted;
  /// A height of zero scales the shorter side to the width.
  std::optional<Extent> scaled, cropped;
  Filter filter;
  std::array<std::array<float, 256>, Image::channels> valueOfByte;
};

} // namespace kiln
