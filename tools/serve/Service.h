// Implements the routes of `kiln serve`, and validates requests before they reach the model.
#pragma once

#include "runtime/api/SharedModel.h"
#include "tools/serve/Metrics.h"
#include "tools/serve/RequestParsing.h"
#include "tools/serve/Serve.h"

#include <atomic>

namespace kiln {

class Service {
public:
  /// Throws unless the artifact can answer rows with these options.
  Service(const RunOptions &run, ServeOptions options);

  /// Call it from one thread only. It neither throws nor waits for the model.
  void handle(const ServerRequest &request, const Respond &respond);

private:
  class Responder;

  bool isAuthorized(std::string_view header) const;
  /// Resolves the row's image or audio path, if it has one, inside --media_dir. A path outside it
  /// becomes the row's error.
  void resolveMediaPath(InputRow &row) const;
  void submit(ParsedRequest parsed, const Responder &responder);

  ServeOptions options;
  Metrics metrics;
  std::atomic<uint64_t> queuedRows = 0;
  /// Declared after the members above, because its thread uses them.
  SharedModel shared;
  const Json description;
  const std::optional<Modality> modality;
};

} // namespace kiln
