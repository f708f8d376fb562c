// Maps language names to the codes in Whisper's language tokens.
#pragma once

#include <string>

namespace kiln {

/// Returns "fr" for "French". Any other text is returned in lower case.
std::string languageCode(std::string name);

} // namespace kiln
