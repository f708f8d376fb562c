// The table of file extensions.
#include "runtime/io/data/FileFormat.h"

#include "runtime/io/data/Cells.h"

namespace kiln {

std::string extensionOf(const std::filesystem::path &path) {
  return normalizeColumnName(path.extension().string());
}

FileFormat formatOfName(const std::filesystem::path &path) {
  using enum FileFormat;
  constexpr std::pair<std::string_view, FileFormat> extensions[] = {
      {".txt", PlainText},  {".csv", Csv},          {".tsv", Tsv},
      {".json", Json},      {".jsonl", JsonLines},  {".ndjson", JsonLines},
      {".arrow", Columnar}, {".feather", Columnar}, {".parquet", Columnar},
  };
  std::string extension = extensionOf(path);
  for (auto [known, format] : extensions)
    if (extension == known)
      return format;
  // CoNLL's variants add letters, as in .conllu.
  return extension.starts_with(".conll") ? Conll : Unknown;
}

bool isTable(FileFormat format) {
  using enum FileFormat;
  return format != Unknown && format != PlainText && format != Conll;
}

bool isText(FileFormat format) { return format != FileFormat::Columnar; }

} // namespace kiln
