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
  /// The same, and the settings of zero-shot classification.
  ClassifiedTexts,
  /// The same as Texts, and perhaps settings such as `prompt_name`.
  EmbeddedTexts,
  /// `image`, a path or a data URL.
  Images,
  /// The same, and perhaps `pool`.
  EmbeddedImages,
  /// `audio`, a path or a data URL.
  Audio,
};

inline std::optional<Modality> modalityOf(InputKind kind) {
  if (kind == InputKind::Images || kind == InputKind::EmbeddedImages)
    return Modality::Image;
  return kind == InputKind::Audio ? std::optional(Modality::Audio) : std::nullopt;
}

inline bool holdsTexts(InputKind kind) {
  return kind == InputKind::Texts || kind == InputKind::ClassifiedTexts ||
         kind == InputKind::EmbeddedTexts;
}

/// The optional fields that change how a row is answered. A task refuses any that it cannot follow.
inline std::vector<const char *> settingsOf(InputKind kind) {
  if (kind == InputKind::ClassifiedTexts)
    return {"candidate_labels", "hypothesis_template",  "multi_label", "prompt_name",
            "truncate",         "truncation_direction", "max_length"};
  if (kind == InputKind::EmbeddedTexts)
    return {"prompt_name", "dimensions",           "normalize", "max_active_dims",
            "truncate",    "truncation_direction", "max_length"};
  if (kind == InputKind::EmbeddedImages)
    return {"pool"};
  return {};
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
