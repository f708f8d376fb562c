// Maps anonymous memory, aligned so that the kernel can back it with huge pages.
#include "runtime/device/Pages.h"

#include "runtime/base/Error.h"
#include "runtime/pef/Format.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

namespace kiln {

uint64_t systemPageBytes() { return ::sysconf(_SC_PAGESIZE); }

Pages::Pages(uint64_t size, bool isSparse) {
  bool isHuge = size >= pef::hugePageBytes;
  uint64_t alignment = isHuge ? pef::hugePageBytes : systemPageBytes();
  uint64_t length = pef::alignUp(size + pef::readableSlack, alignment) + alignment;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | (isSparse ? MAP_NORESERVE : 0);
  void *address = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (address == MAP_FAILED)
    throw failure("cannot reserve {} MiB of memory: {}", size >> 20, std::strerror(errno));
  mapping = {static_cast<std::byte *>(address), length};
  auto start = reinterpret_cast<uintptr_t>(address);
  usable = mapping.subspan(pef::alignUp(start, alignment) - start, size);
  if (isHuge)
    ::madvise(address, length, MADV_HUGEPAGE);
}

Pages::Pages(Pages &&other) noexcept
    : mapping(std::exchange(other.mapping, {})), usable(std::exchange(other.usable, {})) {}

Pages &Pages::operator=(Pages &&other) noexcept {
  std::swap(mapping, other.mapping);
  std::swap(usable, other.usable);
  return *this;
}

void Pages::commit(size_t begin, size_t end) const {
  constexpr int populateWrite = 23; // MADV_POPULATE_WRITE, which older headers lack.
  ::madvise(data() + begin, end - begin, populateWrite);
}

void Pages::clear() { ::madvise(mapping.data(), mapping.size(), MADV_DONTNEED); }

Pages::~Pages() {
  if (!mapping.empty())
    ::munmap(mapping.data(), mapping.size());
}

} // namespace kiln
