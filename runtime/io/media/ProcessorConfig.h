// Finds a checkpoint's image processor or feature extractor config.
#pragma once

#include "runtime/io/config/ConfigObject.h"

#include <functional>

namespace kiln {

/// Returns the contents of a checkpoint's file, or nullopt if it does not exist.
using ProcessorFileReader = std::function<std::optional<std::string>(std::string_view name)>;

/// Reads one of the model's JSON files against a key table. Returns nullopt if it does not exist.
std::optional<ConfigObject> findConfigFile(const ProcessorFileReader &read, std::string_view name,
                                           std::string_view table);

enum class ProcessorKind { Image, Audio };

bool hasProcessorConfig(const ProcessorFileReader &read, ProcessorKind kind);

/// Reads the section for `kind` in processor_config.json, or else preprocessor_config.json. Throws
/// if there is neither.
ConfigObject readProcessorConfig(const ProcessorFileReader &read, ProcessorKind kind,
                                 std::string_view table);

/// Returns `fallback` if the key is absent. Null counts as false, as None does in Python.
bool readBoolOption(const ConfigObject &config, std::string_view key, bool fallback);

} // namespace kiln
