// Amounts of memory as people write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// Reads "8GiB", "1.5 GB" or "4096". Nothing unless the amount is between a byte and an exbibyte.
std::optional<uint64_t> parseByteSize(std::string_view text);

/// The shortest spelling in binary units that parseByteSize reads back exactly: "1536MiB".
std::string spellByteSize(uint64_t bytes);

/// For people to read: "1.5 GiB".
std::string approximateByteSize(uint64_t bytes);

} // namespace kiln
