// Reads the processor's config in its old and new spellings.
#include "runtime/media/ImageProcessor.h"

namespace kiln {

static Extent readExtent(const ProcessorConfig &config, const char *key, uint32_t fallback) {
  constexpr uint32_t maxSide = 1 << 13;
  Json size = config.get<Json>(key, fallback);
  auto side = [&](const Json &value) {
    if (!value.is_number_integer() || value < 1 || value > maxSide)
      throw config.refusal(key, fmt::format("a height and a width from 1 to {}", maxSide));
    return value.get<uint32_t>();
  };
  if (size.is_array() && size.size() == 2)
    return {side(size[1]), side(size[0])};
  if (!size.is_object())
    return {side(size), side(size)};
  if (!size["shortest_edge"].is_null() && size["longest_edge"].is_null())
    return {side(size["shortest_edge"]), 0};
  return {side(size["width"]), side(size["height"])};
}

static std::vector<float> readPerChannel(const ProcessorConfig &config, const char *key) {
  if (config.at(key).is_number())
    return std::vector<float>(Image::channels, config.at(key).get<float>());
  auto values = config.get(key, std::vector<float>(Image::channels, 0.5));
  if (values.size() != Image::channels)
    throw config.refusal(key, "a number for each of three channels");
  return values;
}

ImageProcessor::ImageProcessor(const ProcessorFileReader &read, std::string_view family,
                               Extent wanted)
    : wanted(wanted) {
  ProcessorConfig config(read, "preprocessor_config.json", "image_processor");
  const char *typeKey = config.at("image_processor_type").is_null() ? "feature_extractor_type"
                                                                    : "image_processor_type";
  auto type = config.get<std::string>(typeKey, family == "deit" ? "DeiT" : "ViT");
  if (!type.starts_with("ViT") && !type.starts_with("DeiT"))
    throw config.refusal(typeKey, "ViTImageProcessor or DeiTImageProcessor");
  bool isDeit = type.starts_with("DeiT");
  config.require("do_pad", false);

  if (config.get("do_resize", true))
    scaled = config.isEmpty() ? wanted : readExtent(config, "size", isDeit ? 256 : 224);
  if (config.get("do_center_crop", isDeit) && !config.isEmpty())
    cropped = readExtent(config, "crop_size", 224);
  if (std::optional<Extent> last = cropped ? cropped : scaled; last && last != wanted)
    throw config.refusal(
        cropped ? "crop_size" : "size",
        fmt::format("the model's image_size, {} x {}", wanted.width, wanted.height));
  filter = static_cast<Filter>(config.get("resample", isDeit ? 3 : 2));
  if (filter < Filter::Lanczos || filter > Filter::Bicubic)
    throw config.refusal("resample", "1 (Lanczos), 2 (bilinear) or 3 (bicubic)");

  double factor = config.get("do_rescale", true) ? config.get("rescale_factor", 1.0 / 255) : 1;
  bool normalizes = config.get("do_normalize", true);
  std::vector<float> mean = readPerChannel(config, "image_mean");
  std::vector<float> deviation = readPerChannel(config, "image_std");
  for (size_t channel = 0; channel < Image::channels; ++channel) {
    if (deviation[channel] == 0)
      throw config.refusal("image_std", "numbers that are not zero");
    for (size_t byte = 0; byte < 256; ++byte) {
      auto value = static_cast<float>(byte * factor);
      valueOfByte[channel][byte] =
          normalizes ? (value - mean[channel]) / deviation[channel] : value;
    }
  }
}

Extent ImageProcessor::scaledSize(Extent original) const {
  if (scaled->height > 0)
    return *scaled;
  auto [shorter, longer] = std::minmax(original.width, original.height);
  auto stretched = static_cast<uint32_t>(
      std::min<uint64_t>(uint64_t{scaled->width} * longer / shorter, UINT32_MAX));
  return original.width <= original.height ? Extent{scaled->width, stretched}
                                           : Extent{stretched, scaled->width};
}

Image ImageProcessor::fit(Image image) const {
  if (scaled) {
    Extent size = scaledSize(image.size);
    if (uint64_t{size.width} * size.height > maxImagePixels)
      throw badInput("the image is too narrow to scale: {} x {}", image.size.width,
                     image.size.height);
    image = resize(std::move(image), size, filter);
  }
  if (cropped)
    image = cropCentre(image, *cropped);
  if (image.size != wanted)
    throw badInput("the image is {} x {}, but the model takes {} x {}, and its processor has "
                   "do_resize off",
                   image.size.width, image.size.height, wanted.width, wanted.height);
  return image;
}

std::vector<float> ImageProcessor::normalize(const Image &image) const {
  std::vector<float> values;
  values.reserve(image.pixels.size());
  for (size_t channel = 0; channel < Image::channels; ++channel)
    for (size_t index = channel; index < image.pixels.size(); index += Image::channels)
      values.push_back(valueOfByte[channel][image.pixels[index]]);
  return values;
}

} // namespace kiln
