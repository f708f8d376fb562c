// Where the hub and its cache are, and how to talk to it.
#pragma once

#include "runtime/io/hub/HubFlags.h"

#include <chrono>

namespace kiln {

struct HubOptions {
  /// Reads the variables that `huggingface_hub` reads. The flags override them.
  static HubOptions fromEnvironment(const HubFlags &flags = {});

  /// Whether a name is that of a data set, and not of a model.
  bool isDataset = false;
  std::string revision = "main";
  /// The directory inside the repository or the local directory that holds the model, or empty.
  std::string subfolder;
  std::filesystem::path cacheDir;
  std::string endpoint = "https://huggingface.co";
  /// Sent to the endpoint's scheme, host and port alone, and never part of a message.
  std::string token;
  bool offline = false;
  /// A file and a directory of trusted certificates, in place of the system's.
  std::string certificateFile, certificateDirectory;
  /// How long the hub may stay silent in a look-up and in a download.
  long lookupSeconds = 10, downloadSeconds = 30;
  /// The wait before the first retry of a request.
  std::chrono::milliseconds firstBackoff{1000};
  std::shared_ptr<SourceRecord> record;
};

} // namespace kiln
