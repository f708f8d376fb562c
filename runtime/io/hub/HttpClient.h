// Makes HTTP requests with libcurl, and retries them with exponential backoff.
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
  /// Zero if there was no response.
  long status = 0;
  /// The transport error, or empty if the transfer completed.
  std::string error;
  /// The names are in lower case.
  std::map<std::string, std::string> headers;
  /// The absolute URL to which a redirect points.
  std::string redirect;
  /// The delay that RateLimit or Retry-After asks for, or zero.
  std::chrono::seconds retryAfter{0};

  /// Empty if there is no such header.
  std::string header(const std::string &name) const;
  /// Whether the status says that the same request may succeed later.
  bool isRetryable() const { return status == 408 || status == 429 || status >= 500; }
  /// Formats the transport error or the status for a message.
  std::string describe() const;
};

/// Reuses connections and honours the proxy environment variables. It does not follow redirects,
/// and sends the token only to URLs with the endpoint's scheme, host and port.
class HttpClient {
public:
  /// Receives each chunk of a successful response's body, with its offset in the whole resource.
  using Sink = std::function<void(uint64_t position, std::string_view bytes)>;

  explicit HttpClient(const HubOptions &options);
  ~HttpClient();

  HttpResponse head(const std::string &url);

  /// Requests the bytes from offset `first` on. A server may ignore the range and send everything.
  HttpResponse get(const std::string &url, uint64_t first, const Sink &sink);

private:
  struct Session;

  HttpResponse perform(const std::string &url, uint64_t first, const Sink *sink);

  HubOptions options;
  std::unique_ptr<Session> session;
};

/// Tracks the retries of one request: exponential backoff on the schedule of `huggingface_hub`.
class Backoff {
public:
  explicit Backoff(const HubOptions &options) : first(options.firstBackoff) {}

  /// Sleeps for the time that `response` asks for, or else for twice the previous delay. Returns
  /// false without sleeping if the retries are used up or the server asks for too long a delay.
  bool wait(const HttpResponse &response);

  /// Restarts the schedule. Call it after an attempt that made progress.
  void reset() { retries = 0; }

private:
  std::chrono::milliseconds first;
  int retries = 0;
};

} // namespace kiln
