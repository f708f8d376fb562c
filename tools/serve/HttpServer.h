// An HTTP/1.1 server on libevent. One thread serves all connections, and never waits for the model.
#pragma once

#include "tools/serve/Http.h"

#include <cstdint>
#include <memory>

namespace kiln {

class HttpServer {
public:
  static constexpr int maxHeaderBytes = 16 << 10;
  /// A connection that is silent for this long, and waits for no response, is closed.
  static constexpr int idleSeconds = 60;

  /// It must neither throw nor block.
  using Handler = std::function<void(ServerRequest, Respond)>;

  /// Starts to listen. Port zero takes a free one. A larger body gets 413, and is not kept.
  HttpServer(const std::string &host, uint16_t port, uint64_t maxBodyBytes);
  ~HttpServer();

  /// "http://127.0.0.1:8000".
  const std::string &url() const;
  bool isLoopback() const;

  /// Serves until SIGINT or SIGTERM, and returns that signal once every request that had arrived is
  /// answered. Meanwhile it takes no connection, and a further request gets 503. A second signal
  /// ends the process. `onReady` is called when signals have this effect.
  int run(Handler handler, const std::function<void()> &onReady);

private:
  class Loop;
  std::unique_ptr<Loop> loop;
};

} // namespace kiln
