// Decodes JPEG and PNG files, and applies their EXIF orientation.
#include "runtime/io/media/Image.h"

#include "runtime/base/Error.h"
#include "runtime/io/media/MediaFile.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <optional>
#include <png.h>
#include <string_view>

#include <jpeglib.h>
// jerror.h must come after jpeglib.h.
#include <jerror.h>

namespace kiln {
namespace {

/// The EXIF tag's value, from 1 to 8.
using Orientation = uint32_t;
constexpr Orientation upright = 1;

/// Finds the orientation tag in the first IFD. Returns nullopt if it is missing or damaged.
std::optional<Orientation> orientationInExif(std::string_view exif) {
  using namespace std::string_view_literals;
  constexpr uint64_t orientationTag = 0x112, shortType = 3, entryBytes = 12;
  exif.remove_prefix(exif.starts_with("Exif\0\0"sv) ? 6 : 0);
  bool isBigEndian = exif.starts_with("MM");
  auto number = [&](uint64_t offset, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size && offset + size <= exif.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(exif[offset + (isBigEndian ? i : size - 1 - i)]);
    return value;
  };
  uint64_t directory = number(4, 4);
  for (uint64_t i = 0, entry = directory + 2; i < number(directory, 2); ++i, entry += entryBytes)
    if (number(entry, 2) == orientationTag)
      return number(entry + 8, number(entry + 2, 2) == shortType ? 2 : 4);
  return std::nullopt;
}

std::optional<Orientation> orientationInXmp(std::string_view xmp) {
  for (std::string_view key : {"tiff:Orientation=\"", "tiff:Orientation>"})
    if (size_t at = xmp.find(key); at != std::string_view::npos && at + key.size() < xmp.size())
      return xmp[at + key.size()] - '0';
  return std::nullopt;
}

Image applyOrientation(Image stored, Orientation orientation) {
  if (orientation < 2 || orientation > 8)
    return stored;
  auto [width, height] = stored.size;
  bool transposes = orientation >= 5;
  bool mirrorsX = orientation == 2 || orientation == 3 || orientation >= 7;
  bool mirrorsY = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image turned(transposes ? Extent{height, width} : stored.size);
  for (size_t y = 0; y < height; ++y)
    for (size_t x = 0; x < width; ++x)
      std::copy_n(stored.at(mirrorsX ? width - 1 - x : x, mirrorsY ? height - 1 - y : y),
                  Image::channels, transposes ? turned.at(y, x) : turned.at(x, y));
  return turned;
}

/// The result of a decoder. Its errors say what is wrong, and readImage adds the file's name.
struct StoredImage {
  Image image;
  Orientation orientation = upright;
};

// Decodes JPEG with libjpeg-turbo, using the same settings as Pillow.

class JpegDecoder : public jpeg_decompress_struct {
public:
  JpegDecoder() : jpeg_decompress_struct() {
    err = jpeg_std_error(&errors);
    errors.error_exit = throwMessage;
    // Other warnings still leave a viewable image, but a truncated one would be filled with grey.
    errors.emit_message = [](j_common_ptr self, int) {
      if (self->err->msg_code == JWRN_JPEG_EOF)
        throwMessage(self);
    };
    jpeg_create_decompress(this);
    monitor.progress_monitor = limitScans;
    progress = &monitor;
  }
  JpegDecoder(const JpegDecoder &) = delete;
  JpegDecoder &operator=(const JpegDecoder &) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(this); }

  Orientation findOrientation() const {
    std::optional<Orientation> ofExif, ofXmp;
    for (jpeg_saved_marker_ptr marker = marker_list; marker; marker = marker->next) {
      std::string_view data(reinterpret_cast<const char *>(marker->data), marker->data_length);
      if (data.starts_with("Exif") && !ofExif)
        ofExif = orientationInExif(data);
      else if (!ofXmp)
        ofXmp = orientationInXmp(data);
    }
    return ofExif.value_or(ofXmp.value_or(upright));
  }

private:
  [[noreturn]] static void throwMessage(j_common_ptr self) {
    std::array<char, JMSG_LENGTH_MAX> message{};
    self->err->format_message(self, message.data());
    throw badInput("{}", message.data());
  }

  /// Each scan of a progressive file is a pass over the whole image. Encoders write about ten.
  static void limitScans(j_common_ptr self) {
    constexpr int maxScans = 500;
    if (reinterpret_cast<j_decompress_ptr>(self)->input_scan_number > maxScans)
      throw badInput("it has more than the limit of {} scans", maxScans);
  }

  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{};
};

/// JPEG files store CMYK inverted, following Photoshop. The rounding matches Pillow's.
void convertCmykToRgb(const uint8_t *cmyk, uint8_t *rgb, size_t count) {
  for (size_t pixel = 0; pixel < count; ++pixel, cmyk += 4) {
    for (size_t channel = 0; channel < Image::channels; ++channel) {
      int product = (255 - cmyk[channel]) * cmyk[3] + 128;
      *rgb++ = cmyk[3] - ((product + (product >> 8)) >> 8);
    }
  }
}

StoredImage decodeJpeg(std::string_view bytes) {
  JpegDecoder jpeg;
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char *>(bytes.data()), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);
  StoredImage stored{Image({jpeg.image_width, jpeg.image_height}), jpeg.findOrientation()};

  bool isCmyk = jpeg.num_components == 4;
  jpeg.out_color_space = isCmyk ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&jpeg);
  std::vector<uint8_t> cmyk(size_t{jpeg.output_width} * 4);
  for (size_t y = 0; y < jpeg.output_height; ++y) {
    uint8_t *row = isCmyk ? cmyk.data() : stored.image.at(0, y);
    jpeg_read_scanlines(&jpeg, &row, 1);
    if (isCmyk)
      convertCmykToRgb(row, stored.image.at(0, y), jpeg.output_width);
  }
  return stored;
}

// Decodes PNG with libpng. As in Pillow, gamma and colour profiles are not applied.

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

} // namespace

Image::Image(Extent extent) : size(extent) {
  uint64_t count = uint64_t{size.width} * size.height;
  if (count > maxImagePixels)
    throw badInput("{} x {} pixels are more than the limit of {}", size.width, size.height,
                   maxImagePixels);
  pixels.resize(count * channels);
}

/// Detects the format from the file's magic bytes.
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
