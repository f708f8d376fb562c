// Checks a file's contents against the hash that names it on the hub.
#pragma once

#include <filesystem>
#include <string_view>

namespace kiln {

/// Whether `text` is so many lower-case hexadecimal digits.
bool isHexadecimal(std::string_view text, size_t digits);

/// `hash` is the SHA-256 of a Git LFS file or the SHA-1 of a Git blob. Text of any other form, such
/// as a mirror's own ETag, says nothing about the contents and contradicts none.
bool contradictsHash(const std::filesystem::path &file, std::string_view hash);

} // namespace kiln
