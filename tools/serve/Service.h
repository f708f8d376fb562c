// The server's application: the models, their quotas and the metrics, and the life of a request.
#pragma once

#include "tools/serve/Metrics.h"
#include "tools/serve/Routes.h"

namespace kiln {

class Service {
public:
  /// Throws unless every artifact can answer rows with its options.
  Service(std::span<const RunOptions> runs, ServeOptions options, HttpServer &server);

  const ModelSet &servedModels() const { return models; }

  std::shared_ptr<Exchange> begin(RequestHead head);

  /// Returns the fault if one has made a device unusable, and then stops the server, because only a
  /// new process can use the device again.
  std::optional<std::string> stopIfFaulted();

private:
  class RouteExchange;

  bool isAuthorized(std::string_view header) const;
  ServerResponse reportHealth();
  ServerResponse reportMetrics() const;

  const ServeOptions options;
  HttpServer &server;
  Metrics metrics;
  /// Short requests have a quota of their own, so that long ones cannot get them refused.
  const std::shared_ptr<Quota> shortQuota, longQuota;
  /// Declared after the members above, because the models' threads use them.
  ModelSet models;
};

} // namespace kiln
