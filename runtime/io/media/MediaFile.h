// The bytes of the image or audio file that a row names or carries.
#pragma once

#include "runtime/base/Files.h"

#include <optional>

namespace kiln {

/// Whether a row carries the file itself, as "data:TYPE;base64,...".
bool isDataUrl(std::string_view source);

/// For messages: the path, or "data:...".
std::string describeMedia(const std::string &source);

class MediaFile {
public:
  /// `source` is a path or a data URL. `role` names it in errors.
  MediaFile(const std::string &source, std::string_view role);

  /// Their type is told from them alone.
  std::string_view bytes() const { return mapped ? mapped->text() : decoded; }

private:
  std::optional<MappedFile> mapped;
  std::string decoded;
};

} // namespace kiln
