// A plug-in is a small shared library that links a large one, such as Arrow or FFmpeg. The runtime
// carries the plug-in's image, so it needs no search path, and loads it when it is first needed.
#pragma once

#include "runtime/base/SharedLibrary.h"

#include <span>
#include <string>
#include <string_view>

namespace kiln {

/// The address of the plug-in's `kilnPlugin`. It stays loaded until the process ends. An error
/// starts with `need`, such as "Parquet needs Apache Arrow", and ends with `advice`.
const void *loadPlugin(std::span<const unsigned char> image, std::string_view need,
                       std::string advice, SharedLibrary::Scope scope = SharedLibrary::Local);

} // namespace kiln

/// In a plug-in, defines the one object that it exports.
#define KILN_PLUGIN(Type) extern "C" [[gnu::visibility("default")]] const Type kilnPlugin
