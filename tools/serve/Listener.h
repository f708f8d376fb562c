// A listening TCP socket.
#pragma once

#include "runtime/base/Descriptor.h"

#include <cstdint>
#include <string>

namespace kiln {

struct Listener {
  /// Non-blocking.
  FileDescriptor socket;
  /// Has the address and the port that were actually bound.
  std::string url;
  bool isLoopback;
};

/// `host` is a name, or an IPv4 or IPv6 address.
Listener listenOn(const std::string &host, uint16_t port);

} // namespace kiln
