// The bytes that ranks send each other. Both ends are the same program on the same artifact.
#pragma once

#include "runtime/base/Error.h"

#include <cstring>
#include <span>
#include <vector>

namespace kiln {

/// The bytes that ranks send each other. Both ends run the same program on the same artifact.
/// Values are read back in the order in which they were put, and each is padded to 8 bytes.
class Message {
public:
  Message() = default;
  explicit Message(std::vector<std::byte> bytes) : contents(std::move(bytes)) {}

  std::span<const std::byte> bytes() const { return contents; }
  bool isAtEnd() const { return position == contents.size(); }

  Message &append(std::span<const std::byte> more) {
    contents.insert(contents.end(), more.begin(), more.end());
    contents.resize(inWords(contents.size()));
    return *this;
  }

  Message &put(uint64_t value) { return append(std::as_bytes(std::span(&value, 1))); }

  template <typename T>
  Message &putAll(std::span<const T> values) {
    return put(values.size()).append(std::as_bytes(values));
  }

  uint64_t take() { return next<uint64_t>(1).front(); }

  /// The values live as long as the message does.
  template <typename T>
  std::span<const T> takeAll() {
    return next<T>(take());
  }

private:
  static size_t inWords(size_t size) { return (size + 7) / 8 * 8; }

  template <typename T>
  std::span<const T> next(size_t count) {
    if (count > (contents.size() - position) / sizeof(T))
      throw failure("a message from another rank is truncated; run the same Kiln on all ranks");
    const auto *first = reinterpret_cast<const T *>(contents.data() + position);
    position += inWords(count * sizeof(T));
    return {first, count};
  }

  std::vector<std::byte> contents;
  size_t position = 0;
};

} // namespace kiln
