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
ValueFormat<int64_t> integerFormat(int64_t min, int64_t max);
ValueFormat<std::optional<int64_t>> tokenCountFormat();
ValueFormat<std::optional<uint64_t>> byteSizeFormat();
ValueFormat<CacheTile> tileFormat();
ValueFormat<Smoothing> smoothingFormat();
ValueFormat<std::optional<LoraShape>> loraFormat();

/// `names` are in the order of the enumerators.
template <typename Enum>
ValueFormat<Enum> choiceFormat(const std::vector<std::string> &names) {
  return {[=](const LocatedJson &json) { return static_cast<Enum>(json.choice(names)); },
          [=](Enum value) { return Json(names[static_cast<size_t>(value)]); },
          {{"enum", names}}};
}

} // namespace kiln
