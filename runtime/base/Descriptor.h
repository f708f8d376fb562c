// An RAII wrapper for a POSIX file descriptor.
#pragma once

#include <unistd.h>

#include <utility>

namespace kiln {

class FileDescriptor {
public:
  explicit FileDescriptor(int number = -1) : number(number) {}
  FileDescriptor(FileDescriptor &&other) noexcept : number(other.release()) {}
  FileDescriptor &operator=(FileDescriptor other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~FileDescriptor() {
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
