// Features in Arrow metadata and in a dataset card use different keys for a list's element type.
#include "runtime/io/data/Features.h"

#include "runtime/base/Error.h"

namespace kiln {

/// A dataset card writes the names as a map with the keys "0", "1" and so on.
static std::vector<std::string> readClassNames(const Json &names) {
  std::vector<std::string> list;
  for (size_t index = 0; index < names.size(); ++index) {
    Json name = names.is_array() ? names[index] : names.value(std::to_string(index), Json());
    if (!name.is_string())
      throw badInput("a ClassLabel has no name for class {}", index);
    list.push_back(name);
  }
  return list;
}

static std::vector<std::string> classNamesOfFeature(const Json &feature) {
  if (feature.is_array() && feature.size() == 1)
    return classNamesOfFeature(feature.front());
  if (feature.contains("_type") && feature["_type"] == "ClassLabel" && feature.contains("names"))
    return feature["names"].is_array() ? readClassNames(feature["names"])
                                       : std::vector<std::string>();
  if (feature.contains("class_label") && feature["class_label"].contains("names") &&
      feature["class_label"]["names"].is_structured())
    return readClassNames(feature["class_label"]["names"]);
  for (const char *key : {"feature", "dtype", "sequence", "list", "large_list"})
    if (feature.contains(key))
      return classNamesOfFeature(feature[key]);
  return {};
}

ClassNames findClassNames(const Json &features) {
  ClassNames found;
  for (const auto &[key, feature] : features.items())
    if (std::vector<std::string> names = classNamesOfFeature(feature); !names.empty()) {
      Json column = features.is_array() && feature.contains("name") ? feature["name"] : Json(key);
      found[column.is_string() ? column.get<std::string>() : key] = std::move(names);
    }
  return found;
}

void replaceClassIdsWithNames(Json &cell, const std::vector<std::string> &names) {
  if (cell.is_array())
    for (Json &item : cell)
      replaceClassIdsWithNames(item, names);
  if (!cell.is_number_integer())
    return;
  auto number = cell.get<int64_t>();
  if (number < -1 || number >= std::ssize(names))
    throw badInput("the class {} is not one of the {} that the features name", number,
                   names.size());
  cell = number < 0 ? Json() : Json(names[number]);
}

} // namespace kiln
