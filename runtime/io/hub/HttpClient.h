// Single HTTP requests, through a libcurl that is loaded on demand.
#pragma once

#include "runtime/io/hub/HubOptions.h"

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace kiln {

struct HttpResponse {
  /// Zero if no answer came.
  long status = 0;
  /// Why the exchange broke off, or empty if it ended well.
  std::string fault;
  /// With lower-case names.
  std::map<std::string, std::string> headers;
  /// The absolute URL to which a redirect points.
  std::string redirect;
  /// The wait that RateLimit or Retry-After asks for, or zero.
  std::chrono::seconds retryAfter{0};

  /// Empty if there is no such header.
  std::string header(const std::string &name) const;
  /// Whether the status says that the same request may succeed later.
  bool isBusy() const { return status == 408 || status == 429 || status >= 500; }
  /// The fault or the status, for messages.
  std::string describe() const;
};

/// Keeps its connections open and honours the proxy variables. It follows no redirect, and gives
/// the token only to URLs under the endpoint's scheme, host and port.
class HttpClient {
public:
  /// Takes each piece of a successful response's body, with its position in the whole resource.
  using Sink = std::function<void(uint64_t position, std::string_view bytes)>;

  explicit HttpClient(const HubOptions &options);
  ~HttpClient();

  HttpResponse head(const std::string &url);

  /// Asks for the bytes from `first` on. A server may send them all instead.
  HttpResponse get(const std::string &url, uint64_t first, const Sink &sink);

private:
  struct Session;

  HttpResponse perform(const std::string &url, uint64_t first, const Sink *sink);

  HubOptions options;
  std::unique_ptr<Session> session;
};

} // namespace kiln
