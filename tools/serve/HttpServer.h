// An HTTP/1.1 server on libevent. One thread serves all connections, and never waits for the model.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace kiln {

// Requests and responses are plain structs, independent of libevent.

enum class HttpStatus {
  Ok = 200,
  BadRequest = 400,
  Unauthorized = 401,
  NotFound = 404,
  MethodNotAllowed = 405,
  ContentTooLarge = 413,
  TooManyRequests = 429,
  InternalError = 500,
  Unavailable = 503,
};

struct ServerRequest {
  /// HEAD is reported as Get.
  enum Method { Get, Post, Other } method;
  std::string path, authorization, body;
};

struct ServerResponse {
  HttpStatus status = HttpStatus::Ok;
  std::string body;
  const char *contentType = "application/json";
  std::vector<std::pair<const char *, const char *>> headers;
};

/// To be called once for each request, on any thread.
using Respond = std::function<void(ServerResponse)>;

class HttpServer {
public:
  static constexpr int maxHeaderBytes = 16 << 10;
  /// A connection that is idle for this long, with no response pending, is closed.
  static constexpr int idleSeconds = 60;

  /// It must neither throw nor block.
  using Handler = std::function<void(ServerRequest, Respond)>;

  /// Starts listening. Port zero picks a free port. A body over `maxBodyBytes` gets 413 and is
  /// discarded.
  HttpServer(const std::string &host, uint16_t port, uint64_t maxBodyBytes);
  ~HttpServer();

  /// "http://127.0.0.1:8000".
  const std::string &url() const;
  bool isLoopback() const;

  /// Serves until SIGINT, SIGTERM or `stop`, then drains the requests in flight and returns the
  /// signal's number, or zero. While draining it accepts no connections, and new requests get 503.
  /// A second signal ends the process. `onReady` is called once the signal handlers are installed.
  int run(Handler handler, const std::function<void()> &onReady);

  /// Makes `run` drain and return. Any thread may call it.
  void stop();

private:
  class Loop;
  std::unique_ptr<Loop> loop;
};

} // namespace kiln
