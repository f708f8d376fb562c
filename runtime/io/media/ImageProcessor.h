// Turns an image into `pixel_values`, as the image processors of ViT, DeiT, BiT (which DINOv2
// uses), CLIP and SigLIP do.
#pragma once

#include "runtime/io/media/ProcessorConfig.h"
#include "runtime/io/media/Resize.h"

#include <array>

namespace kiln {

class ImageProcessor {
public:
  /// `family` is the model type, which selects the default processor unless the config names
  /// another. `modelSize` is the model's `image_size`.
  ImageProcessor(const ProcessorFileReader &read, std::string_view family, Extent modelSize);

  /// Resizes and crops. Throws if the result does not have the model's size.
  Image fit(Image image) const;

  /// Rescales and normalizes the pixels, and returns them in channels-first (CHW) order.
  std::vector<float> normalize(const Image &image) const;

private:
  Extent scaledSize(Extent original) const;

  Extent modelSize;
  /// A height of zero means `shortest_edge`: the shorter side is resized to the width.
  std::optional<Extent> scaled, cropped;
  Filter filter;
  std::array<std::array<float, 256>, Image::channels> valueOfByte;
};

} // namespace kiln
