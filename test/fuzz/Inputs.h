// How the fuzz targets unpack their inputs and judge their results.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/OutputFile.h"

#include <sys/mman.h>

#include <map>

namespace kiln {

inline void tolerateBadInput(const std::function<void()> &work) {
  try {
    work();
  } catch (const Error &error) {
    if (error.status() != ExitStatus::BadInput)
      throw;
  }
}

inline void require(bool holds, const char *property) {
  if (!holds)
    throw std::logic_error(property);
}

/// Gives bytes a path.
class MemoryFile {
public:
  explicit MemoryFile(std::string_view bytes) { writeAll(descriptor.get(), bytes, "memory"); }

  std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor.get()); }

private:
  FileDescriptor descriptor{::memfd_create("input", MFD_CLOEXEC)};
};

using NamedFiles = std::map<std::string, std::string, std::less<>>;

/// The input is files, each as "@@NAME@@CONTENTS".
inline NamedFiles splitFiles(std::string_view input) {
  auto take = [&] {
    input.remove_prefix(std::min<size_t>(2, input.size()));
    std::string_view part = input.substr(0, input.find("@@"));
    input.remove_prefix(part.size());
    return std::string(part);
  };
  NamedFiles named;
  while (!input.empty()) {
    std::string name = take();
    named[name] = take();
  }
  return named;
}

} // namespace kiln
