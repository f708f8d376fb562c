// Anonymous memory mapped directly from the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln {

/// Zeroed, page-aligned memory that is only committed when it is touched. Large allocations use
/// huge pages. At least pef::readableSlack bytes past the end are readable.
class Pages {
public:
  Pages() = default;
  /// The system refuses a size beyond all its memory, unless the pages are sparse: the caller then
  /// expects to touch only some of them.
  explicit Pages(uint64_t size, bool isSparse = false);
  Pages(Pages &&other) noexcept;
  Pages &operator=(Pages &&other) noexcept;
  ~Pages();

  std::span<std::byte> bytes() const { return usable; }
  std::byte *data() const { return usable.data(); }

  /// Pre-faults a range, if the kernel supports that. `begin` must be page-aligned.
  void commit(size_t begin, size_t end) const;

  /// Zeroes the bytes and releases their physical memory. The address stays the same.
  void clear();

private:
  std::span<std::byte> mapping;
  std::span<std::byte> usable;
};

uint64_t systemPageBytes();

} // namespace kiln
