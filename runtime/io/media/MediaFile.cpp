// Maps a file, or decodes a data URL.
#include "runtime/io/media/MediaFile.h"

#include "runtime/base/Base64.h"
#include "runtime/base/Error.h"

namespace kiln {

bool isDataUrl(std::string_view source) { return source.starts_with("data:"); }

std::string describeMedia(const std::string &source) {
  return isDataUrl(source) ? "data:..." : source;
}

static std::string decodeDataUrl(std::string_view url) {
  size_t comma = url.find(',');
  if (comma != std::string_view::npos && url.substr(0, comma).ends_with(";base64"))
    if (std::optional<std::string> bytes = decodeBase64(url.substr(comma + 1)))
      return std::move(*bytes);
  throw badInput("a data URL must be \"data:TYPE;base64,\" and then the file in Base64");
}

MediaFile::MediaFile(const std::string &source, std::string_view role) {
  if (isDataUrl(source))
    decoded = decodeDataUrl(source);
  else
    mapped.emplace(source, role);
}

} // namespace kiln
