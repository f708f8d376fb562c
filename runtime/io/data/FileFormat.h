// The formats of data files, and how a file's name selects one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace kiln {

enum class FileFormat : uint8_t {
  /// The name says nothing, so the contents decide.
  Unknown,
  PlainText,
  Conll,
  Csv,
  Tsv,
  /// One document, or JSON Lines.
  Json,
  JsonLines,
  /// Parquet or Arrow.
  Columnar,
};

/// The file extension in lower case, including the dot.
std::string extensionOf(const std::filesystem::path &path);

FileFormat formatOfName(const std::filesystem::path &path);

/// Whether a file of this format always has rows of named columns.
bool isTable(FileFormat format);

/// Whether the format is read through a LineReader, so that --encoding applies to it.
bool isText(FileFormat format);

inline bool isJson(FileFormat format) {
  return format == FileFormat::Json || format == FileFormat::JsonLines;
}

/// Whether the file can be one of a split's shards, which are read as one table.
inline bool isShardName(const std::filesystem::path &path) {
  return formatOfName(path) == FileFormat::Columnar;
}

} // namespace kiln
