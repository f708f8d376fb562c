// Follows the schema in `torch/_export/serde/schema.py`, in which a union is an object with one
// key.

#include "compiler/import/Program.h"

#include "compiler/import/Softmaxes.h"
#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/io/checkpoint/ZipDirectory.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringRef.h>

namespace kiln::aten {

using llvm::StringRef;

static constexpr int schemaMajor = 8;
// A model of a hundred layers has some ten thousand nodes, in 20 MB of JSON.
static constexpr size_t maxJsonBytes = size_t{256} << 20, maxNodes = 200'000;
static constexpr int64_t maxWeightElements = int64_t{1} << 31;

void Weight::read(std::span<float> elements) const {
  // The last dimensions are contiguous, in runs of this length.
  int64_t run = 1;
  size_t outer = shape.size();
  for (; outer > 0 && (shape[outer - 1] == 1 || strides[outer - 1] == run); --outer)
    run *= shape[outer - 1];
  for (int64_t first = 0; first < elementCount; first += run) {
    int64_t offset = 0, rest = first / run;
    for (size_t i = outer; i-- > 0; rest /= shape[i])
      offset += rest % shape[i] * strides[i];
    storage.read(elements.subspan(first, run), offset);
  }
}

pef::OperandType getOperandType(DataType type) {
  if (type == DataType::Bool)
    return pef::OperandType::Boolean;
  return isFloatingPoint(type) ? pef::OperandType::Float : pef::OperandType::Integer;
}

/// Nothing for complex numbers, and floats of fewer than 16 bits.
static std::optional<DataType> findDataType(const Json &meta) {
  using enum DataType;
  static const std::map<int, DataType> types{{1, U8},  {2, I8},  {3, I16}, {4, I32},   {5, I64},
                                             {6, F16}, {7, F32}, {8, F64}, {12, Bool}, {13, BF16}};
  auto found = types.find(exactly<int>(meta.at("dtype")));
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

/// The innermost frame of a stack trace that is not PyTorch's own, as "file:line".
static std::string findUserLine(StringRef trace) {
  std::string line;
  for (StringRef frame : llvm::split(trace, '\n')) {
    auto [file, rest] = frame.trim().split("\", line ");
    if (file.consume_front("File \"") && !file.contains("/torch/") && !file.starts_with("torch/"))
      line = (file + ":" + rest.split(',').first).str();
  }
  return line;
}

class ProgramReader {
public:
  explicit ProgramReader(Program &program)
      : program(program), members(listZipArchive(program.file.text(), program.source)) {}

  void read() {
    if (members.empty())
      refuse("it is empty");
    directory = StringRef(members.begin()->first).split('/').first.str() + "/";
    Json model = readJson("models/model.json");
    if (int major = exactly<int>(model.at("schema_version").at("major")); major != schemaMajor)
      refuse(fmt::format("its schema has the version {}, and Kiln reads {}", major, schemaMajor));
    const Json &module = model.at("graph_module");
    readWeights("data/weights/", "model_weights_config.json");
    readWeights("data/constants/", "model_constants_config.json");
    readGraph(module.at("graph"), /*scope=*/"");
    for (const Json &spec : module.at("signature").at("input_specs"))
      readInput(spec, module.at("graph").at("tensor_values"));
    readOutputs(module);
    recognizeSoftmaxes(program.nodes);
    for (const auto &[symbol, range] : model.at("range_constraints").items()) {
      auto get = [&](const Json &bound, int64_t otherwise) {
        return bound.is_null() ? otherwise : exactly<int64_t>(bound);
      };
      program.ranges[symbol] = {get(range.at("min_val"), 0), get(range.at("max_val"), INT64_MAX)};
    }
    program.guards = model.value("guards_code", std::vector<std::string>());
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    throw badInput("Kiln cannot import {}: {:.300}", program.source, reason);
  }

private:
  std::string_view getMember(const std::string &name) const {
    auto found = members.find(directory + name);
    if (found == members.end())
      refuse(fmt::format("it has no {}. Write it with `torch.export.save` of PyTorch 2.9 or later",
                         name));
    return found->second;
  }

  Json readJson(const std::string &name) const {
    std::string_view text = getMember(name);
    if (text.size() > maxJsonBytes)
      refuse(fmt::format("its {} is larger than {} MiB", name, maxJsonBytes >> 20));
    return parseJson(text, fmt::format("{} in {}", name, program.source));
  }

  int64_t readSize(const Json &size) const {
    auto value = exactly<int64_t>(size.at("as_int"));
    if (value < 0 || value > maxElements)
      refuse(fmt::format("a tensor has the size {}", value));
    return value;
  }

  std::vector<int64_t> readSizes(const Json &list) const {
    if (list.size() > maxRank)
      refuse(fmt::format("a tensor has more than {} dimensions", maxRank));
    std::vector<int64_t> sizes;
    for (const Json &size : list)
      sizes.push_back(readSize(size));
    return sizes;
  }

  /// Checks that the weight's view lies within `storage`.
  void readView(Weight &weight, std::string_view storage, const Json &meta) const {
    weight.shape = readSizes(meta.at("sizes"));
    weight.strides = readSizes(meta.at("strides"));
    if (weight.strides.size() != weight.shape.size())
      refuse(fmt::format("{} does not have a stride for each dimension", weight.name));
    int64_t first = readSize(meta.at("storage_offset")), size = bytesOf(weight.storage.type);
    double count = 1, last = first;
    for (auto [extent, stride] : llvm::zip_equal(weight.shape, weight.strides)) {
      count *= extent;
      last += static_cast<double>(extent - 1) * stride;
    }
    if (count > maxWeightElements)
      refuse(fmt::format("{} has more than {} elements", weight.name, maxWeightElements));
    if (count > 0 && (last + 1) * size > storage.size())
      refuse(fmt::format("the elements of {} are missing", weight.name));
    weight.elementCount = static_cast<int64_t>(count);
    if (count > 0)
      weight.storage.bytes = std::as_bytes(std::span(storage)).subspan(first * size);
  }

  void readWeights(const std::string &subdirectory, const std::string &index) {
    Json listed = readJson(subdirectory + index);
    for (const auto &[name, entry] : listed.at("config").items())
      stored[name] = {subdirectory, entry};
  }

  /// Parameters are tied if they are the same view of the same storage.
  const Weight *getWeight(const std::string &name, bool isParameter) {
    auto found = stored.find(name);
    if (found == stored.end())
      refuse(fmt::format("it does not hold the tensor {}", name));
    const auto &[subdirectory, entry] = found->second;
    if (entry.at("use_pickle").get<bool>())
      refuse(fmt::format("{} is stored as a pickle, as subclasses of Tensor are", name));
    const Json &meta = entry.at("tensor_meta");
    std::string member = subdirectory + entry.at("path_name").get<std::string>();
    Weight *&weight = views[fmt::format("{} {} {}", member, isParameter, meta.dump())];
    if (weight) {
      weight->aliases.push_back(name);
      return weight;
    }
    std::optional<DataType> type = findDataType(meta);
    if (!type)
      refuse(fmt::format("{} is complex or quantized", name));
    weight = &program.weights.emplace_back();
    weight->name = name;
    weight->storage = {name, *type};
    readView(*weight, getMember(member), meta);
    weight->isParameter = isParameter && isFloatingPoint(*type);
    weight->requiresGrad = meta.at("requires_grad").get<bool>();
    return weight;
  }

  Dimension readDimension(const Json &size, const std::string &input) const {
    if (!size.contains("as_expr"))
      return {readSize(size)};
    StringRef text = size.at("as_expr").at("expr_str").get_ref<const std::string &>();
    int64_t hint = readSize(size.at("as_expr").at("hint"));
    if (text.starts_with("Integer("))
      return {hint};
    if (!text.consume_front("Symbol('"))
      refuse(fmt::format("a size of the input {} is derived from another", input));
    return {hint, text.split('\'').first.str()};
  }

  void readInput(const Json &spec, const Json &tensors) {
    for (std::string kind : {"parameter", "buffer", "tensor_constant"})
      if (spec.contains(kind)) {
        program.placeholders[spec[kind].at("arg").at("name")] =
            getWeight(spec[kind].at(kind + "_name"), kind == "parameter");
        return;
      }
    // The graph was specialized to the value of an argument that is not a tensor.
    if (spec.contains("constant_input"))
      return;
    if (!spec.contains("user_input") || !spec["user_input"].at("arg").contains("as_tensor"))
      refuse("it has an input that is not a tensor");
    Input &input = program.inputs.emplace_back();
    input.name = spec["user_input"]["arg"]["as_tensor"].at("name");
    const Json &meta = tensors.at(input.name);
    if (!program.types.contains(input.name) || meta.at("sizes").size() > maxRank)
      refuse(fmt::format("the input {} is complex, or has too many dimensions", input.name));
    input.type = program.types[input.name];
    input.requiresGrad = meta.at("requires_grad").get<bool>();
    for (const Json &size : meta.at("sizes"))
      input.shape.push_back(readDimension(size, input.name));
  }

  /// Names the leaves of a pytree by their keys, or else by their indices.
  static void nameLeaves(const Json &tree, const std::string &name,
                         std::vector<std::string> &names) {
    if (tree.at("type").is_null())
      return names.push_back(name.empty() ? "output" : name);
    const Json &context = tree.at("context");
    Json keys = context.is_string() && context.get<std::string>().starts_with('[')
                    ? parseJson(context.get<std::string>(), "the outputs' keys")
                    : Json::array();
    for (size_t i = 0; const Json &child : tree.at("children_spec")) {
      bool hasKey = i < keys.size() && keys[i].is_string();
      std::string prefix = name.empty() ? (hasKey ? "" : "output_") : name + "_";
      nameLeaves(child, prefix + (hasKey ? keys[i].get<std::string>() : std::to_string(i)), names);
      ++i;
    }
  }

  void readOutputs(const Json &module) {
    std::string tree = module.at("module_call_graph").at(0).at("signature").at("out_spec");
    std::vector<std::string> names;
    nameLeaves(parseJson(tree, "the outputs' structure").at(1), "", names);
    for (size_t i = 0; const Json &spec : module.at("signature").at("output_specs")) {
      if (!spec.contains("user_output") || i == names.size())
        refuse("it changes a buffer or an input. Export the module after calling `eval()`");
      if (const Json &value = spec["user_output"].at("arg"); value.contains("as_tensor"))
        program.outputs.push_back({names[i], value["as_tensor"].at("name")});
      ++i;
    }
  }

  static Argument readArgument(const Json &value, const std::string &scope, bool isText = false) {
    if (value.is_number() || value.is_boolean())
      return {Argument::Number, "", value.is_number() ? value.get<double>() : value.get<bool>()};
    if (value.is_string()) {
      std::string text = value;
      // JSON has no numbers for the infinities and NaN.
      return isText ? Argument{Argument::Text, text}
                    : Argument{Argument::Number, "", std::strtod(text.c_str(), nullptr)};
    }
    if (value.is_array()) {
      Argument list{Argument::List};
      for (const Json &item : value)
        list.items.push_back(readArgument(item, scope, isText));
      return list;
    }
    if (value.empty() || value.contains("as_none"))
      return {};
    for (const char *key : {"name", "as_name"})
      if (value.contains(key))
        return {Argument::Name, scope + value[key].get<std::string>()};
    const std::string &kind = value.begin().key();
    if (kind == "as_device" || kind == "as_complex" || kind == "as_graph")
      return {Argument::Text, kind};
    return readArgument(value.front(), scope, kind.starts_with("as_string"));
  }

  static void collectNames(const Argument &argument, std::vector<std::string> &names) {
    if (argument.kind == Argument::Name)
      names.push_back(argument.text);
    for (const Argument &item : argument.items)
      collectNames(item, names);
  }

  void add(Node node) {
    if (program.nodes.size() == maxNodes)
      refuse(fmt::format("it has more than {} ops", maxNodes));
    program.nodes.push_back(std::move(node));
  }

  /// Inlines the block of a `with torch.no_grad()` or a `with torch.autocast()`.
  void inlineBlock(const Node &node, const Json &inputs) {
    auto block =
        llvm::find_if(inputs, [](const Json &one) { return one.at("arg").contains("as_graph"); });
    if (block == inputs.end())
      refuse(fmt::format("its {} has no graph", node.target));
    const Json &graph = block->at("arg").at("as_graph").at("graph");
    std::string scope = fmt::format("{}/", program.nodes.size());
    auto forward = [&](const char *target, const Argument &from, const std::string &to) {
      add({target, {{"self", from}}, {to}, node.path, node.line});
    };
    size_t next = block - inputs.begin() + 1;
    for (const Json &input : graph.at("inputs"))
      forward("aten.alias.default", node.arguments.at(next++).second,
              readArgument(input, scope).text);
    readGraph(graph, scope);
    bool hasNoGrad =
        node.target.ends_with("set_grad_enabled") && node.arguments[0].second.number == 0;
    for (auto [output, result] : llvm::zip(graph.at("outputs"), node.results))
      forward(hasNoGrad ? "aten.detach.default" : "aten.alias.default", readArgument(output, scope),
              result);
  }

  /// Each entry of `stack` is "key,path,class", from the outermost module to the innermost.
  std::string readModulePath(StringRef stack) {
    std::string path;
    for (StringRef entry : llvm::split(stack, ';')) {
      auto [own, type] = entry.split(',').second.rsplit(',');
      if (own.empty() && program.className.empty())
        program.className = type.substr(type.rfind('.') + 1);
      if (!own.starts_with("_empty_nn_module_stack"))
        path = own.split('@').first;
    }
    return path;
  }

  void readGraph(const Json &graph, const std::string &scope) {
    for (const auto &[name, meta] : graph.at("tensor_values").items())
      if (std::optional<DataType> type = findDataType(meta)) {
        program.types[scope + name] = getOperandType(*type);
        if (isFloatingPoint(*type) && bytesOf(*type) == 2)
          program.narrowValues.insert(scope + name);
      }
    for (const Json &given : graph.at("nodes")) {
      StringRef target = given.at("target").get_ref<const std::string &>();
      target.consume_front("torch.ops.");
      Node node{target.str()};
      for (const Json &input : given.at("inputs"))
        node.arguments.emplace_back(input.at("name"), readArgument(input.at("arg"), scope));
      collectNames(readArgument(given.at("outputs"), scope), node.results);
      node.path = readModulePath(given.at("metadata").value("nn_module_stack", ""));
      node.line = findUserLine(given.at("metadata").value("stack_trace", ""));
      if (target == "higher_order.wrap_with_set_grad_enabled" ||
          target == "higher_order.wrap_with_autocast")
        inlineBlock(node, given["inputs"]);
      else
        add(std::move(node));
    }
  }

  Program &program;
  std::map<std::string_view, std::string_view> members;
  std::string directory;
  /// The subdirectory and the index's entry of each stored tensor.
  std::map<std::string, std::pair<std::string, Json>> stored;
  std::map<std::string, Weight *> views;
};

Program::Program(const std::filesystem::path &path)
    : source(fmt::format("'{}'", path.string())), file(path, "exported program") {
  ProgramReader reader(*this);
  try {
    reader.read();
  } catch (const Json::exception &error) {
    reader.refuse(fmt::format("its JSON is not what `torch.export.save` writes: {}", error.what()));
  } catch (const std::out_of_range &) {
    reader.refuse("a nested graph has more inputs than it is given");
  }
}

} // namespace kiln::aten
