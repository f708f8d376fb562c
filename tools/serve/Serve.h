// The implementation of `kiln serve`.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/tasks/RunOptions.h"

namespace kiln {

/// Each field is named after its flag.
struct ServeOptions {
  std::string host = "127.0.0.1";
  uint16_t port = 8000;
  /// If empty, no authentication is required.
  std::string apiKey;
  uint64_t maxBodySize = 4 << 20;
  /// The maximum number of rows that are waiting or running.
  uint64_t maxQueue = 2048;
  /// The directory of the files that rows may refer to. If empty, rows may not refer to files.
  std::filesystem::path mediaDir;
};

/// Serves until SIGTERM or SIGINT, and answers the requests that have arrived by then. Throws
/// if a fault makes the GPU unusable.
ExitStatus serve(const RunOptions &run, ServeOptions options);

} // namespace kiln
