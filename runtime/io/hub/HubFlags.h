// The user's hub settings, from the command line or from the library's options.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <variant>

namespace kiln {

struct SourceRecord;

/// An empty string or path means that the flag was not given.
struct HubFlags {
  /// The token itself, true to require the stored one, or false to send none.
  using Token = std::variant<std::monostate, bool, std::string>;

  std::string revision;
  std::string subfolder;
  std::filesystem::path cacheDir;
  Token token;
  bool localFilesOnly = false;
  /// If set, records the files and commits that are resolved with these flags.
  std::shared_ptr<SourceRecord> record;
};

} // namespace kiln
