// Finds the files of a zip archive that stores them uncompressed, so that they can stay mapped.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace kiln {

/// Views of `archive`, by name. `source` names it in errors.
std::map<std::string_view, std::string_view> listZipArchive(std::string_view archive,
                                                            std::string_view source);

} // namespace kiln
