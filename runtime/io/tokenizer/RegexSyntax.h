// Translates a regular expression from the syntax of Oniguruma to that of PCRE2.
#pragma once

#include <string>
#include <string_view>

namespace kiln {

/// The result is for PCRE2's UTF and multi-line modes. Throws for a construct that has no exact
/// translation here.
std::string translateRegex(std::string_view pattern);

} // namespace kiln
