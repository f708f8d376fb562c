// An HTTP/1.1 server on Boost.Beast. One thread serves all connections, and never waits for a
// model.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace kiln {

enum class HttpStatus {
  Ok = 200,
  BadRequest = 400,
  Unauthorized = 401,
  NotFound = 404,
  MethodNotAllowed = 405,
  ContentTooLarge = 413,
  Unprocessable = 422,
  FailedDependency = 424,
  TooManyRequests = 429,
  HeadersTooLarge = 431,
  InternalError = 500,
  Unavailable = 503,
};

/// A request that gets an error response with this status.
class Refusal : public std::runtime_error {
public:
  Refusal(HttpStatus status, const std::string &message)
      : std::runtime_error(message), status(status) {}

  HttpStatus status;
};

struct RequestHead {
  /// HEAD is reported as Get.
  enum Method { Get, Post, Other } method = Other;
  /// The path and the query's values are percent-decoded.
  std::string path, authorization;
  std::vector<std::pair<std::string, std::string>> query;
};

struct ServerResponse {
  HttpStatus status = HttpStatus::Ok;
  std::string body;
  const char *contentType = "application/json";
  std::vector<std::pair<const char *, std::string>> headers;
};

using Respond = std::function<void(ServerResponse)>;

/// The application's side of one request. The server holds it from the request's headers until the
/// response is sent or the client has left, and calls it on the connections' thread.
class Exchange {
public:
  virtual ~Exchange() = default;

  /// Called with zero before the body is read, and again as it grows. May throw a Refusal.
  virtual void admit(uint64_t bodyBytes) = 0;
  /// Must neither throw nor block, and must see that `respond` is called once, on any thread, even
  /// after `abandon`.
  virtual void answer(std::string body, Respond respond) = 0;
  /// The client has left before its response was ready.
  virtual void abandon() = 0;
  /// The response to a request that never reaches `answer`.
  virtual ServerResponse refuse(const Refusal &refusal) = 0;
};

class HttpServer {
public:
  static constexpr int maxHeaderBytes = 16 << 10;
  /// A client has this long to send the headers, as long again for the body, and as long again plus
  /// a second for each MiB to read the response.
  static constexpr int timeoutSeconds = 60;

  using Handler = std::function<std::shared_ptr<Exchange>(RequestHead)>;

  /// Starts listening. Port zero picks a free port.
  HttpServer(const std::string &host, uint16_t port, uint64_t maxBodyBytes);
  ~HttpServer();

  /// "http://127.0.0.1:8000".
  std::string url() const;
  bool isLoopback() const;

  /// Serves until SIGINT, SIGTERM or `stop`, then drains the requests in flight and returns the
  /// signal's number, or zero. While draining it accepts no connections, and new requests get 503.
  /// A second signal ends the process. `onReady` is called once the signal handlers are installed.
  int run(Handler handler, const std::function<void()> &onReady);

  /// Makes `run` drain and return. Any thread may call it.
  void stop();

  /// Runs `work` on one of two threads that exist for what would hold up the connections' thread or
  /// a model's. Any thread may call it.
  void runInBackground(std::function<void()> work);

private:
  class Loop;
  std::unique_ptr<Loop> loop;
};

} // namespace kiln
