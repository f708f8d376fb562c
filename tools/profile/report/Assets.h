// The files that are built into `kiln profile`.
#pragma once

#include <string_view>

namespace kiln {

/// The contents of devices.json.
std::string_view builtInDeviceTable();

/// The page template contains the placeholders @STYLE@, @DATA@ and @SCRIPT@, in that order.
std::string_view reportPage();
std::string_view reportStyle();
std::string_view reportScript();

} // namespace kiln
