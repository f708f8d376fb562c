// The bytes are a file in memory while the task reads them. Their type is told from them alone.
#include "runtime/api/InlineMedia.h"

#include "runtime/base/Base64.h"
#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/base/MemoryFile.h"
#include "runtime/data/Row.h"

namespace kiln {

bool isDataUrl(std::string_view text) { return text.starts_with("data:"); }

static std::string decodeDataUrl(std::string_view url) {
  size_t comma = url.find(',');
  if (comma != std::string_view::npos && url.substr(0, comma).ends_with(";base64"))
    if (std::optional<std::string> bytes = decodeBase64(url.substr(comma + 1)))
      return std::move(*bytes);
  throw badInput("a data URL must be \"data:TYPE;base64,\" and then the file in Base64");
}

Request prepareWithMedia(Task &task, InputKind kind, Json &row, std::string_view where) {
  std::optional<Medium> medium = mediumOf(kind);
  if (!medium || !isDataUrl(textOf(row, fieldOfMedium(*medium))))
    return task.prepare(row, where);
  MemoryFile file(decodeDataUrl(textOf(row, fieldOfMedium(*medium))));
  row[fieldOfMedium(*medium)] = file.path();
  try {
    return task.prepare(row, where);
  } catch (const Error &error) {
    std::string message = error.what();
    if (size_t place = message.find(file.path()); place != std::string::npos)
      message.replace(place, file.path().size(), "data:...");
    throw Error(error.status(), message);
  }
}

} // namespace kiln
