// Parses the YAML header with libyaml, and converts its nodes to JSON values.
#include "runtime/io/data/DatasetCard.h"

#include "runtime/base/Error.h"

#include <memory>
#include <yaml.h>

namespace kiln {

/// Limits the expanded size, because YAML aliases let a short card expand to any number of nodes.
static constexpr uint64_t maxCardBytes = 64 << 20;

static Json valueOfNode(yaml_document_t &document, int index, int depth, uint64_t &bytes) {
  const yaml_node_t &node = *yaml_document_get_node(&document, index);
  bytes += 2 * sizeof(Json) + (node.type == YAML_SCALAR_NODE ? node.data.scalar.length : 0);
  if (depth > maxJsonDepth || bytes > maxCardBytes)
    throw badInput("it exceeds the limit of {} levels or {} MiB", maxJsonDepth, maxCardBytes >> 20);
  auto child = [&](int at) { return valueOfNode(document, at, depth + 1, bytes); };
  if (node.type == YAML_SCALAR_NODE)
    return std::string(reinterpret_cast<char *>(node.data.scalar.value), node.data.scalar.length);
  Json value = node.type == YAML_SEQUENCE_NODE ? Json::array() : Json::object();
  if (value.is_array())
    for (int item : std::span(node.data.sequence.items.start, node.data.sequence.items.top))
      value.push_back(child(item));
  else
    for (auto pair : std::span(node.data.mapping.pairs.start, node.data.mapping.pairs.top))
      if (Json key = child(pair.key); key.is_string())
        value[key.get<std::string>()] = child(pair.value);
  return value;
}

/// libyaml's running time is quadratic in the nesting depth, so the depth is checked in a streaming
/// pass first.
static void checkCardDepth(yaml_parser_t &parser) {
  yaml_event_t event;
  for (int depth = 0; yaml_parser_parse(&parser, &event) && event.type != YAML_NO_EVENT;) {
    depth += (event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT) -
             (event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT);
    yaml_event_delete(&event);
    if (depth > maxJsonDepth)
      throw badInput("it is nested deeper than the limit of {}", maxJsonDepth);
  }
}

Json readDatasetCard(std::string_view readme, std::string_view source) try {
  size_t start = readme.find_first_not_of("\xEF\xBB\xBF \r\n");
  if (start == readme.npos || !readme.substr(start).starts_with("---"))
    return Json::object();
  std::string_view block = readme.substr(start, readme.find("\n---", start) - start);
  auto withParser = [&](const std::function<void(yaml_parser_t &)> &work) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
      throw std::bad_alloc();
    std::unique_ptr<yaml_parser_t, decltype(&yaml_parser_delete)> owner(&parser,
                                                                        yaml_parser_delete);
    yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char *>(block.data()),
                                 block.size());
    work(parser);
  };
  withParser(checkCardDepth);
  Json card;
  withParser([&](yaml_parser_t &parser) {
    yaml_document_t document;
    if (!yaml_parser_load(&parser, &document))
      throw badInput("line {}: {}", parser.problem_mark.line + 1,
                     parser.problem ? parser.problem : "out of memory");
    std::unique_ptr<yaml_document_t, decltype(&yaml_document_delete)> owner(&document,
                                                                            yaml_document_delete);
    if (uint64_t bytes = 0; yaml_document_get_root_node(&document))
      card = valueOfNode(document, 1, 0, bytes);
  });
  return card.is_object() ? card : Json::object();
} catch (const Error &error) {
  throw badInput("cannot read the YAML at the top of '{}': {}", source, error.what());
}

// Features in Arrow metadata and in a dataset card use different keys for a list's element type.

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
