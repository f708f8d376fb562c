// Anonymous memory straight from the kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln {

/// Zeroed, page-aligned memory that costs nothing until it is touched, in huge pages if it is
/// large. At least pef::readableSlack bytes after its end are readable.
class Pages {
public:
  Pages() = default;
  explicit Pages(uint64_t size);
  Pages(Pages &&other) noexcept;
  Pages &operator=(Pages &&other) noexcept;
  ~Pages();

  std::span<std::byte> bytes() const { return usable; }
  std::byte *data() const { return usable.data(); }

  /// Backs a range that starts a page with memory, if the kernel can be asked to.
  void commit(size_t begin, size_t end) const;

  /// Makes the bytes zeros that cost nothing again, at the same address.
  void clear();

private:
  std::span<std::byte> mapping;
  std::span<std::byte> usable;
};

uint64_t systemPageBytes();

} // namespace kiln
