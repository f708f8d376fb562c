// Reads and writes `id2label`, `label2id` and `problem_type`.
#include "runtime/io/checkpoint/LabelNames.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <algorithm>

namespace kiln {

std::vector<std::string> placeholderLabels(size_t count) {
  std::vector<std::string> names(count);
  for (size_t id = 0; id < count; ++id)
    names[id] = fmt::format("LABEL_{}", id);
  return names;
}

bool arePlaceholders(std::span<const std::string> names) {
  return std::ranges::equal(names, placeholderLabels(names.size()));
}

std::vector<std::string> readLabelNames(const Json &config, std::string_view source) {
  Json table = config.value("id2label", Json());
  Json count = config.value("num_labels", Json());
  if (!table.is_null() && (!table.is_object() || table.empty()))
    throw badInput("{}: id2label must be an object that gives a name for each id", source);
  if (count.is_null())
    count = table.is_null() ? 2 : table.size();
  if (!count.is_number_integer() || count < 1 || count > maxLabels)
    throw badInput("{}: num_labels must be a whole number from 1 to {}", source, maxLabels);
  if (count != table.size())
    return placeholderLabels(count.get<size_t>());

  std::vector<std::string> names;
  for (size_t id = 0; id < table.size(); ++id) {
    auto name = table.find(std::to_string(id));
    if (name == table.end() || !name->is_primitive() || name->is_null())
      throw badInput("{}: id2label has {} entries, but no name for the id {}", source, table.size(),
                     id);
    names.push_back(name->is_string() ? name->get<std::string>() : name->dump());
  }
  return names;
}

std::string readProblemType(const Json &config, std::string_view source) {
  Json problem = config.value("problem_type", Json());
  if (problem.is_null())
    return "";
  if (problem != singleLabelProblem && problem != multiLabelProblem && problem != regressionProblem)
    throw badInput("{}: problem_type is {:.80}, and must be {}, {} or {}", source,
                   problem.dump(-1, ' ', true, Json::error_handler_t::replace), singleLabelProblem,
                   multiLabelProblem, regressionProblem);
  return problem.get<std::string>();
}

void writeLabelNames(Json &config, std::span<const std::string> names) {
  Json byId, byName;
  for (size_t id = 0; id < names.size(); ++id) {
    byId[std::to_string(id)] = names[id];
    byName[names[id]] = id;
  }
  config["id2label"] = std::move(byId);
  config["label2id"] = std::move(byName);
  config.erase("num_labels");
}

} // namespace kiln
