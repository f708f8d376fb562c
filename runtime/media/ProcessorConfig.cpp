// Finds the settings where either version of `transformers` saves them.
#include "runtime/media/ProcessorConfig.h"

namespace kiln {

ProcessorConfig::ProcessorConfig(const ProcessorFileReader &read, std::string file, const char *key)
    : name("processor_config.json"), values(parseJson(read(name).value_or("{}"), name)) {
  if (values.contains(key)) {
    values = Json(values[key]);
  } else {
    name = std::move(file);
    values = parseJson(read(name).value_or("{}"), name);
  }
  if (!values.is_object())
    throw badInput("the model's {} must hold a JSON object", name);
}

uint32_t ProcessorConfig::getSize(const char *key, uint32_t fallback, uint32_t limit) const {
  auto size = get<double>(key, fallback);
  if (size < 1 || size > limit || size != static_cast<uint32_t>(size))
    throw refusal(key, fmt::format("a whole number from 1 to {}", limit));
  return static_cast<uint32_t>(size);
}

void ProcessorConfig::require(const char *key, const Json &supported) const {
  if (!at(key).is_null() && at(key) != supported)
    throw refusal(key, supported.dump() + ": no other value is supported");
}

Error ProcessorConfig::refusal(const char *key, std::string_view wanted) const {
  return badInput("the model's {}: {} is {:.80}, and Kiln needs {}", name, key,
                  values.contains(key) ? at(key).dump() : "missing", wanted);
}

} // namespace kiln
