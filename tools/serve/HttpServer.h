// An HTTP/1.1 server on libevent. One thread serves all connections, and never waits for the model.
#pragma once

#include "tools/serve/Http.h"

#include <cstdint>
#include <memory>

namespace kiln {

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

  /// Serves until SIGINT or SIGTERM, then drains the requests in flight and returns the signal's
  /// number. While draining it accepts no connections, and new requests get 503. A second signal
  /// ends the process. `onReady` is called once the signal handlers are installed.
  int run(Handler handler, const std::function<void()> &onReady);

private:
  class Loop;
  std::unique_ptr<Loop> loop;
};

} // namespace kiln
