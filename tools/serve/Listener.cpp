// Binds to the first address that `host` resolves to.
#include "tools/serve/Listener.h"

#include "runtime/base/Error.h"

#include <netdb.h>
#include <netinet/tcp.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

namespace kiln {

Listener listenOn(const std::string &host, uint16_t port) {
  addrinfo hints{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo *found = nullptr;
  if (int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found))
    throw badInput("cannot find --host '{}': {}", host, ::gai_strerror(error));
  std::unique_ptr<addrinfo, void (*)(addrinfo *)> address(found, ::freeaddrinfo);

  FileDescriptor socket(
      ::socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  // Connections inherit this. Otherwise the end of a long response would wait for an ACK.
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (::bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::getsockname(socket.get(), address->ai_addr, &address->ai_addrlen) != 0)
    throw failure("cannot listen on port {} of '{}': {}; give another --port or --host", port, host,
                  std::strerror(errno));

  std::array<char, NI_MAXHOST> digits{};
  std::array<char, NI_MAXSERV> service{};
  ::getnameinfo(address->ai_addr, address->ai_addrlen, digits.data(), digits.size(), service.data(),
                service.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  std::string name = digits.data();
  return {std::move(socket),
          fmt::format("http://{}:{}", address->ai_family == AF_INET6 ? "[" + name + "]" : name,
                      service.data()),
          name.starts_with("127.") || name == "::1"};
}

} // namespace kiln
