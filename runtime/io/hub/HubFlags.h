// What the user said about the hub, on the command line or in a library's options.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <variant>

namespace kiln {

struct SourceRecord;

/// An empty string or path stands for a flag that was not given.
struct HubFlags {
  /// The token itself, true to require the stored one, or false to send none.
  using Token = std::variant<std::monostate, bool, std::string>;

  std::string revision;
  std::string subfolder;
  std::filesystem::path cacheDir;
  Token token;
  bool localFilesOnly = false;
  /// If set, it receives what the models that are opened with these flags resolve.
  std::shared_ptr<SourceRecord> record;
};

} // namespace kiln
