// An RAII wrapper for a POSIX file descriptor.
#pragma once

#include <unistd.h>

#include <utility>

namespace kiln {

class Descriptor {
public:
  explicit Descriptor(int number = -1) : number(number) {}
  Descriptor(Descriptor &&other) noexcept : number(other.release()) {}
  Descriptor &operator=(Descriptor other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~Descriptor() {
    if (number >= 0)
      ::close(number);
  }

  int get() const { return number; }
  /// Gives up ownership without closing the descriptor.
  int release() { return std::exchange(number, -1); }

private:
  int number;
};

} // namespace kiln
