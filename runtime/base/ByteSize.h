// Parses and formats memory sizes such as "8GiB".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// Parses "8GiB", "1.5 GB" or "4096". Returns nullopt unless the size is between 1 B and 1 EiB.
std::optional<uint64_t> parseByteSize(std::string_view text);

/// Formats a size in the largest binary unit that divides it, so that it round-trips through
/// parseByteSize: "1536MiB".
std::string formatByteSize(uint64_t bytes);

/// Formats a rounded size for messages: "1.5 GiB".
std::string approximateByteSize(uint64_t bytes);

} // namespace kiln
