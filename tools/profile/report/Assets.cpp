// Embeds the asset files, which CMakeLists.txt converts into byte arrays.
#include "Assets.h"

namespace kiln {

static constexpr unsigned char deviceTableBytes[] = {
#include "devices.json.inc"
};
static constexpr unsigned char pageBytes[] = {
#include "report/page.html.inc"
};
static constexpr unsigned char styleBytes[] = {
#include "report/style.css.inc"
};
// clang-format off: each script uses those before it.
static constexpr unsigned char scriptBytes[] = {
#include "report/elements.js.inc"
#include "report/charts.js.inc"
#include "report/measured.js.inc"
#include "report/predicted.js.inc"
};
// clang-format on

template <size_t Size>
static std::string_view asText(const unsigned char (&bytes)[Size]) {
  return {reinterpret_cast<const char *>(bytes), Size};
}

std::string_view builtInDeviceTable() { return asText(deviceTableBytes); }
std::string_view reportPage() { return asText(pageBytes); }
std::string_view reportStyle() { return asText(styleBytes); }
std::string_view reportScript() { return asText(scriptBytes); }

} // namespace kiln
