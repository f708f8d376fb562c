// A TCP socket that listens.
#pragma once

#include "runtime/base/Descriptor.h"

#include <cstdint>
#include <string>

namespace kiln {

struct Listener {
  /// It does not block.
  Descriptor socket;
  /// With the address and the port that it really has.
  std::string url;
  bool isLoopback;
};

/// `host` is a name, or an IPv4 or IPv6 address.
Listener listenOn(const std::string &host, uint16_t port);

} // namespace kiln
