// The location of the hub and of its cache, and the settings for requests.
#pragma once

#include "runtime/io/hub/HubFlags.h"

#include <chrono>

namespace kiln {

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
