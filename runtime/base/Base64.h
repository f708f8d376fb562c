// Base64 encoding and decoding (RFC 4648).
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln {

std::string encodeBase64(std::span<const std::byte> bytes);

/// Returns nullopt if `text` is not Base64. Padding is optional, and line breaks are skipped.
std::optional<std::string> decodeBase64(std::string_view text);

} // namespace kiln
