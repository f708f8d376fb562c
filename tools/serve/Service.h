// The routes of `kiln serve`, and what a request must pass to reach the model.
#pragma once

#include "runtime/api/SharedModel.h"
#include "tools/serve/Metrics.h"
#include "tools/serve/Serve.h"
#include "tools/serve/Translation.h"

#include <atomic>

namespace kiln {

class Service {
public:
  /// Throws unless the artifact can answer rows with these options.
  Service(const RunOptions &run, ServeOptions options);

  /// For one thread. It neither throws nor waits for the model.
  void handle(const ServerRequest &request, const Respond &respond);

private:
  class Exchange;

  bool isAuthorized(std::string_view header) const;
  /// Makes the path in a row, if it has one, that of a file in --media_dir. Any other path
  /// becomes the row's error.
  void confineMedium(InputRow &row) const;
  void submit(Translation translation, const Exchange &exchange);

  ServeOptions options;
  Metrics metrics;
  std::atomic<uint64_t> queuedRows = 0;
  /// Its thread uses the members above.
  SharedModel shared;
  const Json description;
  const std::optional<Medium> medium;
};

} // namespace kiln
