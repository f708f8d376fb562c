// Lists the pictures or the recordings in a folder.
#pragma once

#include <filesystem>
#include <vector>

namespace kiln {

enum class Medium { Image, Sound };

/// "image" or "audio": the field of a row that holds such a file's path.
const char *fieldOfMedium(Medium medium);

/// The files at any depth whose names mark them as such, sorted, and relative to `folder`. Hidden
/// files and folders are left out. Throws if there is none.
std::vector<std::filesystem::path> listMedia(const std::filesystem::path &folder, Medium medium);

/// Whether its name marks a file as such.
bool isMediaFile(const std::filesystem::path &path, Medium medium);

/// `path` as it is if that exists, and otherwise beside the file `list` that names it.
std::filesystem::path locateListed(const std::filesystem::path &path,
                                   const std::filesystem::path &list);

} // namespace kiln
