// The contents of an image or audio file that a row gives as a path or as a data URL.
#pragma once

#include "runtime/base/Files.h"

#include <optional>

namespace kiln {

/// Whether `source` embeds the file itself, as "data:TYPE;base64,...".
bool isDataUrl(std::string_view source);

/// For messages: the path, or "data:...".
std::string describeMedia(const std::string &source);

class MediaFile {
public:
  /// `source` is a path or a data URL. `role` names it in errors.
  MediaFile(const std::string &source, std::string_view role);

  /// The file's format is detected from these bytes, not from its name or MIME type.
  std::string_view bytes() const { return mapped ? mapped->text() : decoded; }

private:
  std::optional<MappedFile> mapped;
  std::string decoded;
};

} // namespace kiln
