// Base64, as RFC 4648 has it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln {

std::string encodeBase64(std::span<const std::byte> bytes);

/// Nothing for other text. The padding is optional, and line ends are skipped.
std::optional<std::string> decodeBase64(std::string_view text);

} // namespace kiln
