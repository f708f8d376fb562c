// The body of `kiln serve`.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/tasks/RunOptions.h"

namespace kiln {

/// A field is its flag's name in camel case.
struct ServeOptions {
  std::string host = "127.0.0.1";
  uint16_t port = 8000;
  /// Empty lets anyone in.
  std::string apiKey;
  uint64_t maxBodySize = 4 << 20;
  /// In rows, waiting or running.
  uint64_t maxQueue = 2048;
  /// The directory of the files that rows may name. If it is empty, they may name none.
  std::filesystem::path mediaDir;
};

/// Serves until SIGTERM or SIGINT, and answers the requests that have arrived by then.
ExitStatus serve(const RunOptions &run, ServeOptions options);

} // namespace kiln
