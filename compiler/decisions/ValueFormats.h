// How the values of settings are written in a decision file.
#pragma once

#include "compiler/decisions/Decisions.h"
#include "compiler/decisions/LocatedJson.h"

namespace kiln {

template <typename T>
struct ValueFormat {
  std::function<T(const LocatedJson &)> read;
  std::function<Json(const T &)> write;
  /// The JSON Schema of what `read` accepts.
  Json schema;
};

ValueFormat<bool> switchFormat();
ValueFormat<int64_t> integerFormat(int64_t least, int64_t most);
ValueFormat<std::optional<int64_t>> tokenCountFormat();
ValueFormat<std::optional<uint64_t>> byteSizeFormat();
ValueFormat<CacheTile> tileFormat();

/// The error for a value that decision files define but this release cannot honour.
Error unsupportedValue(const LocatedJson &json, std::string_view instead);

/// `names` are in the order of the enumerators. `reserved` are valid but cannot be honoured.
template <typename Enum>
ValueFormat<Enum> choiceFormat(const std::vector<std::string> &names,
                               const std::vector<std::string> &reserved = {}) {
  return {[=](const LocatedJson &json) {
            for (const std::string &name : reserved)
              if (json.value == name)
                throw unsupportedValue(json, "one of " + Json(names).dump());
            return static_cast<Enum>(json.choice(names));
          },
          [=](Enum value) { return Json(names[static_cast<size_t>(value)]); },
          {{"enum", names}}};
}

} // namespace kiln
