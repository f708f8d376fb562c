// Finds a checkpoint's settings for turning an image or audio into its model's input.
#pragma once

#include "runtime/io/config/ConfigObject.h"

#include <functional>

namespace kiln {

/// The contents of a checkpoint's file, if it exists.
using ProcessorFileReader = std::function<std::optional<std::string>(std::string_view name)>;

/// One of the model's JSON files, read against a key table. Nothing if the file does not exist.
std::optional<ConfigObject> findConfigFile(const ProcessorFileReader &read, std::string_view name,
                                           std::string_view table);

enum class ProcessorKind { Image, Audio };

bool hasProcessorConfig(const ProcessorFileReader &read, ProcessorKind kind);

/// That part of processor_config.json, or else preprocessor_config.json. Throws if there is
/// neither.
ConfigObject readProcessorConfig(const ProcessorFileReader &read, ProcessorKind kind,
                                 std::string_view table);

/// The fallback serves an absent key. Null turns the switch off, as None does in Python.
bool readSwitch(const ConfigObject &config, std::string_view key, bool fallback);

} // namespace kiln
