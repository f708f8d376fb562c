// The implementation of `kiln serve`.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/tasks/RunOptions.h"

#include <span>

namespace kiln {

/// Each field is named after its flag.
struct ServeOptions {
  std::string host = "127.0.0.1";
  uint16_t port = 8000;
  /// If empty, no authentication is required.
  std::string apiKey;
  /// One for each model, or none.
  std::vector<std::string> servedModelNames;
  bool autoTruncate = true;
  uint64_t maxBodySize = 4 << 20;
  /// The limits on the requests that the server holds, in rows, tokens and bytes.
  uint64_t maxQueue = 2048, maxQueueTokens = 2'000'000, maxQueueSize = 256 << 20;
  /// The directory of the files that rows may refer to. If empty, rows may not refer to files.
  std::filesystem::path mediaDir;
};

/// Serves the models until SIGTERM or SIGINT, and answers the requests that have arrived by then.
/// Throws if a fault makes the GPU unusable.
ExitStatus serve(std::span<const RunOptions> models, ServeOptions options);

} // namespace kiln
