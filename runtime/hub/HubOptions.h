// Where the hub and its cache are, and how to talk to it.
#pragma once

#include <filesystem>
#include <string>

namespace kiln {

struct HubOptions {
  /// Reads the variables that `huggingface_hub` reads. An empty argument is a flag not given.
  static HubOptions fromEnvironment(const std::string &revision = "",
                                    const std::filesystem::path &cacheDir = {});

  std::string revision = "main";
  std::filesystem::path cacheDir;
  std::string endpoint = "https://huggingface.co";
  /// Sent to the endpoint's scheme, host and port alone.
  std::string token;
  bool offline = false;
  /// A file and a folder of trusted certificates, in place of the system's.
  std::string certificateFile, certificateFolder;
  /// How long the hub may stay silent in a look-up and in a download.
  long lookupSeconds = 10, downloadSeconds = 30;
};

} // namespace kiln
