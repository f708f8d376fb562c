// A plugin is a small shared library that links against a large one, such as Arrow or FFmpeg. Its
// binary is embedded in the runtime, so it needs no search path, and it is loaded on first use.
#pragma once

#include "runtime/base/SharedLibrary.h"

#include <span>
#include <string>
#include <string_view>

namespace kiln {

/// Loads a plugin from its embedded `image` and returns the address of its `kilnPlugin`. It is
/// never unloaded. An error starts with `need`, such as "Parquet needs Apache Arrow", and ends with
/// `advice`.
const void *loadPlugin(std::span<const unsigned char> image, std::string_view need,
                       std::string advice, SharedLibrary::Scope scope = SharedLibrary::Local);

} // namespace kiln

/// In a plugin, defines the one object that it exports.
#define KILN_PLUGIN(Type) extern "C" [[gnu::visibility("default")]] const Type kilnPlugin
