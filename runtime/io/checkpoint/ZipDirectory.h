// Lists the members of an uncompressed zip archive, so that they can be used in place in a mapping.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace kiln {

/// Returns views into `archive`, by member name. `source` names the archive in errors.
std::map<std::string_view, std::string_view> listZipArchive(std::string_view archive,
                                                            std::string_view source);

} // namespace kiln
