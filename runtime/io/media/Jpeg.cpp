// Decodes JPEG with libjpeg-turbo, using the same settings as Pillow.
#include "runtime/base/Error.h"
#include "runtime/io/media/Decoders.h"

#include <array>
#include <cstdio>

#include <jpeglib.h>
// jerror.h must come after jpeglib.h.
#include <jerror.h>

namespace kiln {
namespace {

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

} // namespace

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

} // namespace kiln
