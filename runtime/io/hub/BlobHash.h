// Verifies a blob against the hash that the hub names it by.
#pragma once

#include <filesystem>
#include <string_view>

namespace kiln {

/// Whether `text` consists of exactly `digits` lower-case hexadecimal digits.
bool isHexadecimal(std::string_view text, size_t digits);

/// `hash` is the SHA-256 of a Git LFS file or the SHA-1 of a Git blob. Any other string, such as a
/// mirror's own ETag, cannot be verified and never counts as a mismatch.
bool isHashMismatch(const std::filesystem::path &file, std::string_view hash);

} // namespace kiln
