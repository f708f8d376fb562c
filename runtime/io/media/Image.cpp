// readImage detects the format from the file's magic bytes.
#include "runtime/io/media/Image.h"

#include "runtime/base/Error.h"
#include "runtime/io/media/Decoders.h"
#include "runtime/io/media/MediaFile.h"

namespace kiln {

Image::Image(Extent extent) : size(extent) {
  uint64_t count = uint64_t{size.width} * size.height;
  if (count > maxImagePixels)
    throw badInput("{} x {} pixels are more than the limit of {}", size.width, size.height,
                   maxImagePixels);
  pixels.resize(count * channels);
}

Image readImage(const std::string &source) {
  MediaFile file(source, "image");
  std::string_view bytes = file.bytes();
  bool isJpeg = bytes.starts_with("\xFF\xD8\xFF");
  if (!isJpeg && !bytes.starts_with("\x89PNG"))
    throw badInput("the image '{}' is {}", describeMedia(source),
                   bytes.empty() ? "empty" : "neither JPEG nor PNG; convert it to one of those");
  try {
    StoredImage stored = isJpeg ? decodeJpeg(bytes) : decodePng(bytes);
    return applyOrientation(std::move(stored.image), stored.orientation);
  } catch (const Error &error) {
    throw badInput("cannot read the image '{}': {}", describeMedia(source), error.what());
  }
}

} // namespace kiln
