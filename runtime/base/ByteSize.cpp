// Converts between bytes and binary or decimal units.
#include "runtime/base/ByteSize.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

namespace kiln {
namespace {

struct ByteUnit {
  std::string_view name;
  uint64_t bytes;
};

constexpr std::array<ByteUnit, 5> binaryUnits{
    {{"TiB", 1ULL << 40}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"B", 1}}};
constexpr std::array<ByteUnit, 5> decimalUnits{
    {{"TB", 1'000'000'000'000}, {"GB", 1'000'000'000}, {"MB", 1'000'000}, {"kB", 1'000}, {"", 1}}};

} // namespace

static std::optional<uint64_t> bytesInUnit(std::string_view name) {
  auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const auto &units : {binaryUnits, decimalUnits})
    for (const ByteUnit &unit : units)
      if (std::ranges::equal(name, unit.name, {}, lower, lower))
        return unit.bytes;
  return std::nullopt;
}

std::optional<uint64_t> parseByteSize(std::string_view text) {
  double count = 0;
  auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed);
  std::string_view name = text.substr(end - text.data());
  if (name.starts_with(' '))
    name.remove_prefix(1);
  std::optional<uint64_t> unit = bytesInUnit(name);
  if (error != std::errc() || !unit)
    return std::nullopt;
  double bytes = count * static_cast<double>(*unit);
  if (bytes >= 1 && bytes <= 0x1p60)
    return static_cast<uint64_t>(bytes);
  return std::nullopt;
}

std::string formatByteSize(uint64_t bytes) {
  const ByteUnit &unit = *std::ranges::find_if(
      binaryUnits, [&](const ByteUnit &candidate) { return bytes % candidate.bytes == 0; });
  return fmt::format("{}{}", bytes / unit.bytes, unit.name);
}

std::string approximateByteSize(uint64_t bytes) {
  for (const ByteUnit &unit : binaryUnits)
    if (unit.bytes > 1 && bytes >= unit.bytes)
      return fmt::format("{:.1f} {}", static_cast<double>(bytes) / unit.bytes, unit.name);
  return fmt::format("{} B", bytes);
}

} // namespace kiln
