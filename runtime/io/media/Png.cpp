// Decodes PNG with libpng. As in Pillow, gamma and colour profiles are not applied.
#include "runtime/base/Error.h"
#include "runtime/io/media/Decoders.h"

#include <png.h>

#include <cstring>

namespace kiln {
namespace {

struct PngDecoder {
  PngDecoder()
      : png(png_create_read_struct(
            PNG_LIBPNG_VER_STRING, nullptr,
            [](png_structp, const char *message) { throw badInput("{}", message); },
            [](png_structp, const char *) {})),
        info(png_create_info_struct(png)) {
    if (!info)
      throw std::bad_alloc();
  }
  PngDecoder(const PngDecoder &) = delete;
  PngDecoder &operator=(const PngDecoder &) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png;
  png_infop info;
};

void takePngBytes(png_structp png, png_bytep destination, size_t size) {
  auto &rest = *static_cast<std::string_view *>(png_get_io_ptr(png));
  if (size > rest.size())
    throw badInput("the file is truncated");
  std::memcpy(destination, rest.data(), size);
  rest.remove_prefix(size);
}

} // namespace

StoredImage decodePng(std::string_view bytes) {
  PngDecoder decoder;
  auto &[png, info] = decoder;
  png_set_read_fn(png, &bytes, takePngBytes);
  png_read_info(png, info);
  if (png_get_color_type(png, info) == PNG_COLOR_TYPE_GRAY && png_get_bit_depth(png, info) == 16)
    throw badInput("it is 16-bit grey, which `transformers` would clip to white; convert it to 8 "
                   "bits");
  StoredImage stored{Image({png_get_image_width(png, info), png_get_image_height(png, info)})};

  png_set_expand(png);
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  if (png_get_rowbytes(png, info) != stored.image.size.width * Image::channels)
    throw badInput("its pixels do not convert to RGB");
  for (int pass = 0; pass < passes; ++pass)
    for (size_t y = 0; y < stored.image.size.height; ++y)
      png_read_row(png, stored.image.at(0, y), nullptr);

  // EXIF may follow the pixels.
  if (bytes.find("eXIf") != std::string_view::npos)
    png_read_end(png, info);
  png_bytep exif = nullptr;
  if (png_uint_32 size = 0; png_get_eXIf_1(png, info, &size, &exif))
    stored.orientation =
        orientationInExif({reinterpret_cast<const char *>(exif), size}).value_or(upright);
  return stored;
}

} // namespace kiln
