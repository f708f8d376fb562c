// Defines the kinds of input, and lists the image or audio files in a directory.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace kiln {

enum class Modality { Image, Audio };

/// The fields that a task reads from each row.
enum class InputKind {
  /// `question` and `context`.
  Questions,
  /// `text`, and perhaps `text_pair`.
  Texts,
  /// `image`, a path or a data URL.
  Images,
  /// `audio`, a path or a data URL.
  Audio,
};

inline std::optional<Modality> modalityOf(InputKind kind) {
  if (kind == InputKind::Images || kind == InputKind::Audio)
    return kind == InputKind::Images ? Modality::Image : Modality::Audio;
  return std::nullopt;
}

/// Whether `path` is a directory without Parquet or Arrow files, which would make it a table.
bool isMediaDirectory(const std::filesystem::path &path);

/// "image" or "audio": the field of a row that holds such a file's path.
const char *fieldOfModality(Modality modality);

/// Recursively lists the files with an extension of this modality, sorted and relative to
/// `directory`. Hidden files and directories are skipped. Throws if there are none.
std::vector<std::filesystem::path> listMedia(const std::filesystem::path &directory,
                                             Modality modality);

/// Whether the file has an extension of this modality.
bool isMediaFile(const std::filesystem::path &path, Modality modality);
/// Whether the file has an image or audio extension.
bool isMediaFile(const std::filesystem::path &path);

/// Returns `path` if it exists, and otherwise resolves it relative to the directory of `list`, the
/// file that refers to it.
std::filesystem::path resolveListedPath(const std::filesystem::path &path,
                                        const std::filesystem::path &list);

} // namespace kiln
