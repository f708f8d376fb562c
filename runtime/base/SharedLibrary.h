// Loads shared libraries with dlopen on first use, so that runs that do not use a library neither
// depend on it nor pay for loading it.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kiln {

/// The library stays loaded until the process ends.
class SharedLibrary {
public:
  /// Whether libraries that are loaded later see its symbols.
  enum Scope { Local, Global };

  /// Opens the first of `names` that can be loaded. An error starts with `need`, such as "the hub
  /// needs libcurl", and ends with `advice`.
  SharedLibrary(std::span<const char *const> names, std::string_view need, std::string advice,
                Scope scope = Local);

  /// Returns the address of a symbol. Throws if it is missing.
  void *find(const char *name) const;

  template <typename Pointer>
  void load(Pointer &pointer, const char *name) const {
    pointer = reinterpret_cast<Pointer>(find(name));
  }

private:
  void *handle = nullptr;
  std::string advice;
};

// A plugin is a small shared library that links against a large one, such as Arrow or FFmpeg. Its
// binary is embedded in the runtime, so it needs no search path, and it is loaded on first use.

/// Loads a plugin from its embedded `image` and returns the address of its `kilnPlugin`. It is
/// never unloaded. An error starts with `need`, such as "Parquet needs Apache Arrow", and ends with
/// `advice`.
const void *loadPlugin(std::span<const unsigned char> image, std::string_view need,
                       std::string advice, SharedLibrary::Scope scope = SharedLibrary::Local);

} // namespace kiln

/// In a plugin, defines the one object that it exports.
#define KILN_PLUGIN(Type) extern "C" [[gnu::visibility("default")]] const Type kilnPlugin
