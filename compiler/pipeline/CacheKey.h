// All that decides the contents of an artifact, gathered without compiling it.
#pragma once

#include "compiler/options/CompileOptions.h"
#include "runtime/io/hub/SourceRecord.h"

namespace kiln {

class CacheKey {
public:
  /// Resolves the model's files as a compile does, and throws what that would. `options.hub.record`
  /// must be set, and then keeps a compile with these options to the same commits.
  explicit CacheKey(const CompileOptions &options);

  /// 32 hexadecimal digits. Each call reads the files again.
  std::string digest() const;

private:
  void addFact(std::string_view fact);
  void addFile(std::string_view role, const std::filesystem::path &path);
  void addMachine();
  void addDataFiles(const CompileOptions &options, std::string_view task);

  std::string scratchDir;
  std::string facts;
  std::vector<std::filesystem::path> files;
};

} // namespace kiln
