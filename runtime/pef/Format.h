// The fixed parts of the .pef format, which docs/artifact.md gives byte by byte.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace kiln::pef {

static_assert(std::endian::native == std::endian::little);

constexpr std::array<char, 8> fileMagic = {'\x89', 'K', 'I', 'L', 'N', 'P', 'E', 'F'};
constexpr uint32_t currentFormatVersion = 2;

/// The start of the file. The FlatBuffer follows at once.
struct Header {
  std::array<char, 8> magic;
  uint32_t formatVersion;
  uint32_t programBytes;
  uint64_t fileBytes;
  uint64_t programChecksum;
};
static_assert(sizeof(Header) == 32);

/// The largest base page of the supported CPUs.
constexpr uint64_t segmentAlignment = uint64_t{64} << 10;
constexpr uint64_t hugePageBytes = uint64_t{2} << 20;

/// A kernel may read this far past the end of any storage. The file ends with as many zeros.
constexpr uint64_t readableSlack = 4096;

constexpr uint64_t maxProgramBytes = uint64_t{256} << 20;
/// For the arena, the weights, the state and each Checkpoint buffer.
constexpr uint64_t maxStorageBytes = uint64_t{1} << 44;
constexpr uint64_t maxScratchBytes = uint64_t{1} << 32;

/// The required feature of a program whose model has a Signature.
constexpr std::string_view importedFeature = "imported";

constexpr uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

/// Whether `size` units from `offset` on lie within `limit`, whatever their values.
constexpr bool fitsWithin(uint64_t offset, uint64_t size, uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

} // namespace kiln::pef
