// The kinds of input, and the images or audio files in a directory.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace kiln {

enum class Medium { Image, Sound };

/// What a task reads of each row.
enum class InputKind {
  /// `question` and `context`.
  Questions,
  /// `text`, and perhaps `text_pair`.
  Texts,
  /// `image`, a path or a data URL.
  Images,
  /// `audio`, a path or a data URL.
  Sounds,
};

inline std::optional<Medium> mediumOf(InputKind kind) {
  if (kind == InputKind::Images || kind == InputKind::Sounds)
    return kind == InputKind::Images ? Medium::Image : Medium::Sound;
  return std::nullopt;
}

/// Whether it is a directory, and holds no Parquet or Arrow file, which would make it a table.
bool isMediaDirectory(const std::filesystem::path &path);

/// "image" or "audio": the field of a row that holds such a file's path.
const char *fieldOfMedium(Medium medium);

/// The files at any depth whose names mark them as such, sorted, and relative to `directory`.
/// Hidden files and directories are left out. Throws if there is none.
std::vector<std::filesystem::path> listMedia(const std::filesystem::path &directory, Medium medium);

/// Whether its name marks a file as such.
bool isMediaFile(const std::filesystem::path &path, Medium medium);
/// The same, for either medium.
bool isMediaFile(const std::filesystem::path &path);

/// `path` as it is if that exists, and otherwise beside the file `list` that names it.
std::filesystem::path locateListed(const std::filesystem::path &path,
                                   const std::filesystem::path &list);

} // namespace kiln
