// The codes by which Whisper's tokens name languages.
#pragma once

#include <string>

namespace kiln {

/// "fr" for "French". Any other text comes back in lower case.
std::string languageCode(std::string name);

} // namespace kiln
