// Serves one request for each connection, one connection at a time.
#include "LoopbackServer.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <sstream>
#include <utility>

namespace kiln {

LoopbackServer::LoopbackServer(std::function<Reply(const Request &)> handler)
    : handler(std::move(handler)), listener(::socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in local{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof local;
  auto *name = reinterpret_cast<sockaddr *>(&local);
  if (::bind(listener, name, size) || ::listen(listener, 16) ||
      ::getsockname(listener, name, &size))
    throw std::runtime_error("cannot listen on loopback");
  address = "http://127.0.0.1:" + std::to_string(ntohs(local.sin_port));
  thread = std::thread([this] {
    for (int connection = 0; (connection = ::accept(listener, nullptr, nullptr)) >= 0;) {
      answer(connection);
      ::close(connection);
    }
  });
}

LoopbackServer::~LoopbackServer() {
  ::shutdown(listener, SHUT_RDWR);
  thread.join();
  ::close(listener);
}

std::vector<Request> LoopbackServer::takeRequests() {
  std::scoped_lock lock(mutex);
  return std::exchange(requests, {});
}

void LoopbackServer::answer(int connection) {
  std::string text;
  for (char letter = 0; !text.ends_with("\r\n\r\n") && ::read(connection, &letter, 1) == 1;)
    text += letter;
  std::istringstream lines(text);
  Request request;
  lines >> request.method >> request.target;
  for (std::string line; std::getline(lines, line);)
    if (size_t colon = line.find(": "); colon != std::string::npos)
      request.headers[line.substr(0, colon)] = line.substr(colon + 2, line.size() - colon - 3);

  std::scoped_lock lock(mutex);
  requests.push_back(request);
  Reply reply = handler(request);
  if (reply.status == 0)
    return;
  reply.headers["Content-Length"] = std::to_string(reply.body.size());
  text = "HTTP/1.1 " + std::to_string(reply.status) + " Status\r\nConnection: close\r\n";
  for (const auto &[name, value] : reply.headers)
    text.append(name).append(": ").append(value).append("\r\n");
  text += "\r\n" + reply.body.substr(0, request.method == "HEAD" ? 0 : reply.breakAfter);
  ::send(connection, text.data(), text.size(), MSG_NOSIGNAL);
}

} // namespace kiln
