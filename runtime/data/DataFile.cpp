// Reads a data file whole, and cuts it into lines and parts.
#include "runtime/data/DataFile.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/Json.h"
#include "runtime/data/Cells.h"

#include <cmath>

namespace kiln {

std::string DataSource::describe() const {
  if (isWholeFile())
    return fmt::format("'{}'", file.string());
  return fmt::format("the {} {}% of '{}'", fromPercent == 0 ? "first" : "last",
                     toPercent - fromPercent, file.string());
}

size_t DataSource::rowAt(uint32_t percent, size_t rows) {
  return static_cast<size_t>(std::nearbyint(static_cast<double>(percent * rows) / 100));
}

void DataSource::requireExamples(size_t count) const {
  if (count == 0)
    throw badInput("{} holds no usable example", describe());
}

std::string readDataFile(const std::filesystem::path &path) {
  std::string text;
  TextDecoder decoder(path.string());
  decoder.decode(readFile(path, "data file", maxDataFileBytes), text);
  decoder.decode("", text);
  return text;
}

void forEachLine(std::string_view text, const std::function<bool(Line)> &visit) {
  for (uint64_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!visit({number, std::string(line)}))
      return;
  }
}

bool isBlank(std::string_view text) {
  return text.find_first_not_of(" \t\n") == std::string_view::npos;
}

bool isJsonName(const std::filesystem::path &path) {
  std::string extension = extensionOf(path);
  return extension == ".json" || extension == ".jsonl" || extension == ".ndjson";
}

bool isJsonLines(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\n") + 1);
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  if (text.find('\n') == std::string_view::npos)
    return false;
  auto isObject = [](std::string_view line) { return line.starts_with('{') && Json::accept(line); };
  return isObject(text.substr(0, text.find('\n'))) || isObject(text.substr(text.rfind('\n') + 1));
}

} // namespace kiln
