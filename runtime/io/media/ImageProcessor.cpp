// Reads both the legacy and the current forms of the processor's config.
#include "runtime/io/media/ImageProcessor.h"

namespace kiln {

namespace {

/// The defaults of a processor's class in `transformers`.
struct ProcessorClass {
  /// The start of the class's name.
  std::string_view name;
  /// The model types whose processor it is, unless their files name another.
  std::array<std::string_view, 4> families;
  int side;
  /// Whether `side` is that of the image's shorter side, and whether a `size` that is a number is.
  bool scalesShorterSide, readsShorterSide;
  /// Whether it then crops the centre of 224 x 224.
  bool crops;
  Filter filter;
  std::array<float, Image::channels> mean{0.5, 0.5, 0.5}, deviation{0.5, 0.5, 0.5};
};

constexpr std::array clipMean{0.48145466F, 0.4578275F, 0.40821073F};
constexpr std::array clipDeviation{0.26862954F, 0.26130258F, 0.27577711F};

// clang-format off
constexpr ProcessorClass processorClasses[] = {
    {"ViT", {"vit", "vit_mae", "vit_msn", "ijepa"}, 224, false, false, false, Filter::Bilinear},
    {"DeiT", {"deit"}, 256, false, false, true, Filter::Bicubic},
    {"Bit", {"bit", "dinov2"}, 224, true, true, true, Filter::Bicubic, clipMean, clipDeviation},
    {"CLIP", {"clip"}, 224, true, true, true, Filter::Bicubic, clipMean, clipDeviation},
    {"Siglip", {"siglip"}, 224, false, true, false, Filter::Bicubic},
};
// clang-format on

} // namespace

/// The class that AutoImageProcessor would pick. It takes the name from the processor's config,
/// then from the model's config, and finally from the model type.
static const ProcessorClass &pickClass(const ConfigObject &config, const ProcessorFileReader &read,
                                       std::string_view family) {
  std::optional<ConfigObject> classConfig = config;
  const char *key = "image_processor_type";
  if (config.at(key).is_null() && !config.at("feature_extractor_type").is_null())
    key = "feature_extractor_type";
  else if (config.at(key).is_null())
    classConfig = findConfigFile(read, "config.json", "processors.model_config");
  bool isNamed = classConfig && !classConfig->at(key).is_null();

  std::string name = isNamed ? classConfig->get<std::string>(key, "") : "", choices;
  for (const ProcessorClass &known : processorClasses) {
    if (!isNamed && !family.empty() && std::ranges::count(known.families, family) > 0)
      return known;
    for (const char *suffix :
         {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"})
      if (name == std::string(known.name) + suffix)
        return known;
    choices += fmt::format("{}{}ImageProcessor", choices.empty() ? "one of " : ", ", known.name);
  }
  throw(isNamed ? *classConfig : config).invalidValue(key, choices);
}

/// A single number is the side of a square if `isSquare`, and otherwise the shorter side.
static Extent readExtent(const ConfigObject &config, const char *key, const Json &fallback,
                         bool isSquare) {
  constexpr uint32_t maxSide = 1 << 13;
  Json size = config.contains(key) ? config.at(key) : fallback;
  auto side = [&](const Json &value) {
    if (!value.is_number_integer() || value < 1 || value > maxSide)
      throw config.invalidValue(key, fmt::format("a height and a width from 1 to {}", maxSide));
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

static std::vector<float> readPerChannel(const ConfigObject &config, const char *key,
                                         std::span<const float> fallback) {
  if (config.at(key).is_number())
    return std::vector<float>(Image::channels, config.at(key).get<float>());
  auto values = config.get(key, std::vector<float>(fallback.begin(), fallback.end()));
  if (values.size() != Image::channels)
    throw config.invalidValue(key, "a number for each of three channels");
  return values;
}

ImageProcessor::ImageProcessor(const ProcessorFileReader &read, std::string_view family,
                               Extent modelSize)
    : modelSize(modelSize) {
  ConfigObject config = readProcessorConfig(read, ProcessorKind::Image, "processors.image");
  const ProcessorClass &defaults = pickClass(config, read, family);
  auto square = [](int side) { return Json::array({side, side}); };
  if (readBoolOption(config, "do_resize", true))
    scaled = readExtent(config, "size",
                        defaults.scalesShorterSide ? Json{{"shortest_edge", defaults.side}}
                                                   : square(defaults.side),
                        readBoolOption(config, "default_to_square", !defaults.readsShorterSide));
  if (readBoolOption(config, "do_center_crop", defaults.crops))
    cropped =
        readExtent(config, "crop_size", defaults.crops ? square(224) : Json(), /*isSquare=*/true);
  // Resizing the shorter side gives the model's size for images with the model's aspect ratio.
  bool mayFit = !cropped && scaled == Extent{std::min(modelSize.width, modelSize.height), 0};
  if (std::optional<Extent> last = cropped ? cropped : scaled; last && last != modelSize && !mayFit)
    throw config.invalidValue(
        cropped ? "crop_size" : "size",
        fmt::format("the model's image_size, {} x {}", modelSize.width, modelSize.height));
  filter = static_cast<Filter>(config.get("resample", static_cast<int>(defaults.filter)));
  if (filter < Filter::Lanczos || filter > Filter::Hamming)
    throw config.invalidValue("resample",
                              "1 (Lanczos), 2 (bilinear), 3 (bicubic), 4 (box) or 5 (Hamming)");

  double factor =
      readBoolOption(config, "do_rescale", true) ? config.get("rescale_factor", 1.0 / 255) : 1;
  std::vector<float> mean(Image::channels, 0), deviation(Image::channels, 1);
  if (readBoolOption(config, "do_normalize", true)) {
    mean = readPerChannel(config, "image_mean", defaults.mean);
    deviation = readPerChannel(config, "image_std", defaults.deviation);
  }
  for (size_t channel = 0; channel < Image::channels; ++channel) {
    if (deviation[channel] == 0)
      throw config.invalidValue("image_std", "numbers that are not zero");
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
  auto scaledLonger = static_cast<uint32_t>(
      std::min<uint64_t>(uint64_t{scaled->width} * longer / shorter, UINT32_MAX));
  return original.width <= original.height ? Extent{scaled->width, scaledLonger}
                                           : Extent{scaledLonger, scaled->width};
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
  if (image.size != modelSize)
    throw badInput("the model's processor leaves the image at {} x {}, but the model takes {} x {}",
                   image.size.width, image.size.height, modelSize.width, modelSize.height);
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
