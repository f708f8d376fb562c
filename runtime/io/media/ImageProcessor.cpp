// Reads the processor's config in its old and new spellings.
#include "runtime/io/media/ImageProcessor.h"

namespace kiln {

/// Whether AutoImageProcessor picks DeiT's class, and not ViT's. It takes the name from the
/// processor's config, or else from the model's, or else goes by the model's type.
static bool picksDeit(const ConfigObject &config, const ProcessorFileReader &read,
                      std::string_view family) {
  std::optional<ConfigObject> naming = config;
  const char *key = "image_processor_type";
  if (config.at(key).is_null() && !config.at("feature_extractor_type").is_null())
    key = "feature_extractor_type";
  else if (config.at(key).is_null())
    naming = findConfigFile(read, "config.json", "processors.model_config");
  if (!naming || naming->at(key).is_null())
    return family == "deit";

  auto name = naming->get<std::string>(key, "");
  for (std::string maker : {"ViT", "DeiT"})
    for (const char *suffix :
         {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"})
      if (name == maker + suffix)
        return maker == "DeiT";
  throw naming->refusal(key, "ViTImageProcessor or DeiTImageProcessor");
}

/// A lone number is the side of a square if `isSquare`, and otherwise the shorter side.
static Extent readExtent(const ConfigObject &config, const char *key, const Json &fallback,
                         bool isSquare) {
  constexpr uint32_t maxSide = 1 << 13;
  Json size = config.contains(key) ? config.at(key) : fallback;
  auto side = [&](const Json &value) {
    if (!value.is_number_integer() || value < 1 || value > maxSide)
      throw config.refusal(key, fmt::format("a height and a width from 1 to {}", maxSide));
    return value.get<uint32_t>();
  };
  if (size.is_array() && size.size() == 2)
    return {side(size[1]), side(size[0])};
  if (!size.is_object())
    return {side(size), isSquare ? side(size) : 0};
  if (!size["shortest_edge"].is_null() && size["longest_edge"].is_null())
    return {side(size["shortest_edge"]), 0};
  return {side(size["width"]), side(size["height"])};
}

static std::vector<float> readPerChannel(const ConfigObject &config, const char *key) {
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
  ConfigObject config = readProcessorConfig(read, ProcessorKind::Image, "processors.image");
  bool isDeit = picksDeit(config, read, family);
  auto square = [](int side) { return Json::array({side, side}); };
  if (readSwitch(config, "do_resize", true))
    scaled = readExtent(config, "size", square(isDeit ? 256 : 224),
                        readSwitch(config, "default_to_square", true));
  if (readSwitch(config, "do_center_crop", isDeit))
    cropped = readExtent(config, "crop_size", isDeit ? square(224) : Json(), /*isSquare=*/true);
  // Scaling the shorter side gives the model's size for images of the model's proportions.
  bool mayFit = !cropped && scaled == Extent{std::min(wanted.width, wanted.height), 0};
  if (std::optional<Extent> last = cropped ? cropped : scaled; last && last != wanted && !mayFit)
    throw config.refusal(
        cropped ? "crop_size" : "size",
        fmt::format("the model's image_size, {} x {}", wanted.width, wanted.height));
  filter = static_cast<Filter>(config.get("resample", isDeit ? 3 : 2));
  if (filter < Filter::Lanczos || filter > Filter::Hamming)
    throw config.refusal("resample",
                         "1 (Lanczos), 2 (bilinear), 3 (bicubic), 4 (box) or 5 (Hamming)");

  double factor =
      readSwitch(config, "do_rescale", true) ? config.get("rescale_factor", 1.0 / 255) : 1;
  std::vector<float> mean(Image::channels, 0), deviation(Image::channels, 1);
  if (readSwitch(config, "do_normalize", true)) {
    mean = readPerChannel(config, "image_mean");
    deviation = readPerChannel(config, "image_std");
  }
  for (size_t channel = 0; channel < Image::channels; ++channel) {
    if (deviation[channel] == 0)
      throw config.refusal("image_std", "numbers that are not zero");
    for (size_t byte = 0; byte < 256; ++byte) {
      auto value = static_cast<float>(byte * factor);
      valueOfByte[channel][byte] = (value - mean[channel]) / deviation[channel];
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
    throw badInput("the model's processor leaves the image at {} x {}, but the model takes {} x {}",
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
