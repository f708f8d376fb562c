// The socket is a Unix socket with an abstract name chosen by the kernel, so it leaves no file.
#include "runtime/mesh/LauncherSocket.h"

#include "runtime/base/Error.h"
#include "runtime/base/Interrupts.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

namespace kiln {
namespace {

using Streams = std::array<int, 3>;

/// A message of one byte, with room for the standard streams.
struct StreamsMessage {
  StreamsMessage() {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  StreamsMessage(const StreamsMessage &) = delete;
  StreamsMessage &operator=(const StreamsMessage &) = delete;

  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Streams))> control{};
  msghdr header{};
};

/// An abstract name follows a zero byte.
constexpr size_t nameOffset = offsetof(sockaddr_un, sun_path) + 1;

FileDescriptor openSocket() {
  return FileDescriptor(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
}

} // namespace

std::optional<int> ConnectedRank::takeExitStatus() const {
  uint8_t status = 0;
  if (::recv(socket.get(), &status, 1, MSG_DONTWAIT) != 1)
    return std::nullopt;
  return status;
}

LauncherListener::LauncherListener() : listener(openSocket()) {
  sockaddr_un address{.sun_family = AF_UNIX};
  auto *generic = reinterpret_cast<sockaddr *>(&address);
  socklen_t size = sizeof address;
  if (::bind(descriptor(), generic, sizeof(sa_family_t)) != 0 ||
      ::listen(descriptor(), SOMAXCONN) != 0 || ::getsockname(descriptor(), generic, &size) != 0)
    throw failure("cannot make a socket for the ranks: {}", std::strerror(errno));
  socketName.assign(address.sun_path + 1, size - nameOffset);
}

std::optional<ConnectedRank> LauncherListener::accept() const {
  FileDescriptor socket(::accept4(descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
  ucred peer{};
  socklen_t size = sizeof peer;
  int rank = 0;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      peer.uid != ::geteuid() || ::recv(socket.get(), &rank, sizeof rank, 0) != sizeof rank)
    return std::nullopt;

  StreamsMessage message;
  cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
  *rights = {CMSG_LEN(sizeof(Streams)), SOL_SOCKET, SCM_RIGHTS};
  constexpr Streams streams{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  std::memcpy(CMSG_DATA(rights), streams.data(), sizeof streams);
  if (::sendmsg(socket.get(), &message.header, MSG_NOSIGNAL) != 1)
    return std::nullopt;
  return ConnectedRank{std::move(socket), rank, peer.pid};
}

void connectToLauncher(int rank) {
  const char *name = std::getenv(launcherVariable);
  if (!name)
    return;
  sockaddr_un address{.sun_family = AF_UNIX};
  size_t length = std::string_view(name).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  FileDescriptor socket = openSocket();
  StreamsMessage message;
  if (::connect(socket.get(), reinterpret_cast<sockaddr *>(&address), nameOffset + length) != 0 ||
      ::send(socket.get(), &rank, sizeof rank, MSG_NOSIGNAL) != sizeof rank ||
      ::recvmsg(socket.get(), &message.header, 0) != 1 || !CMSG_FIRSTHDR(&message.header))
    throw failure("the `kiln run` that started this rank has exited");

  Streams streams{};
  std::memcpy(streams.data(), CMSG_DATA(CMSG_FIRSTHDR(&message.header)), sizeof streams);
  for (int number = 0; number < std::ssize(streams); ++number)
    ::dup2(FileDescriptor(streams[number]).get(), number);

  sendExitStatusTo(socket.get());
  // The launcher sends nothing more, so the next event on the socket is its exit.
  ::fcntl(socket.get(), F_SETOWN, ::getpid());
  ::fcntl(socket.get(), F_SETSIG, SIGKILL);
  ::fcntl(socket.release(), F_SETFL, O_ASYNC);
}

} // namespace kiln
