// The location of the hub and of its cache, and the settings for requests.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <variant>

namespace kiln {

/// Records the files and commits from which one job loaded its models.
struct SourceRecord {
  /// Each file that was found, by "<model>@<revision>/<file>".
  std::map<std::string, std::filesystem::path> files;
  /// The commit of each "<model>@<revision>". Opening the model again uses the same commit, even if
  /// the branch has moved since.
  std::map<std::string, std::string> commits;
};

/// The user's hub settings, from the command line or from the library's options.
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

/// The first of these environment variables that is set, or else `fallback`, with "~" and $NAME
/// expanded.
std::filesystem::path pathVariable(std::initializer_list<const char *> names, std::string fallback);

struct HubOptions {
  /// Reads the variables that `huggingface_hub` reads. The flags override them.
  static HubOptions fromEnvironment(const HubFlags &flags = {});

  /// Whether the repository is a dataset instead of a model.
  bool isDataset = false;
  std::string revision = "main";
  /// The directory inside the repository or the local directory that holds the model, or empty.
  std::string subfolder;
  std::filesystem::path cacheDir;
  std::string endpoint = "https://huggingface.co";
  /// Sent only to the endpoint's scheme, host and port, and never included in a message.
  std::string token;
  bool offline = false;
  /// A CA bundle and a CA directory that replace the system's.
  std::string certificateFile, certificateDirectory;
  /// The timeouts HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT.
  long etagTimeoutSeconds = 10, downloadTimeoutSeconds = 30;
  /// The delay before the first retry of a request.
  std::chrono::milliseconds firstBackoff{1000};
  std::shared_ptr<SourceRecord> record;
};

} // namespace kiln
