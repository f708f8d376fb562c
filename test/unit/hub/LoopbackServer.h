// An HTTP server on a loopback port, whose responses a test scripts.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace kiln {

struct Request {
  std::string method, target;
  std::map<std::string, std::string> headers;
};

struct Reply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  /// The connection closes after this many bytes of the body.
  size_t breakAfter = std::string::npos;
};

class LoopbackServer {
public:
  /// A reply with status 0 closes the connection without sending anything.
  explicit LoopbackServer(std::function<Reply(const Request &)> handler);
  ~LoopbackServer();

  /// "http://127.0.0.1:<port>".
  const std::string &url() const { return address; }

  /// The requests since the last call.
  std::vector<Request> takeRequests();

private:
  void answer(int connection);

  std::function<Reply(const Request &)> handler;
  int listener;
  std::string address;
  std::mutex mutex;
  std::vector<Request> requests;
  std::thread thread;
};

} // namespace kiln
