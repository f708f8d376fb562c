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

} // namespace kiln
