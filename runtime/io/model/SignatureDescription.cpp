// A dimension is a number, or else the product of its axes as text.
#include "runtime/io/model/SignatureDescription.h"

#include <fmt/ranges.h>

namespace kiln {

static const char *nameOf(pef::OperandType type) {
  return std::array{"float", "integer", "boolean"}[static_cast<size_t>(type)];
}

static const char *nameOf(pef::AxisKind kind) {
  return std::array{"static", "batch", "length"}[static_cast<size_t>(kind)];
}

static std::string formatAxis(const pef::Axis &axis, bool isAlone) {
  if (axis.kind() != pef::AxisKind::Length)
    return axis.kind() == pef::AxisKind::Batch ? "batch" : std::to_string(axis.size());
  std::string text = "length";
  if (axis.offset() != 0)
    text = fmt::format("length {} {}", axis.offset() < 0 ? '-' : '+', std::abs(axis.offset()));
  if (axis.divisor() > 1)
    text = fmt::format("{} // {}", axis.offset() != 0 ? "(" + text + ")" : text, axis.divisor());
  return isAlone || text == "length" ? text : "(" + text + ")";
}

static Json describeShape(const pef::OperandT &operand) {
  Json shape = pef::shapeOf(operand, {});
  for (uint32_t dimension = 0; dimension < operand.rank; ++dimension) {
    bool isAlone = std::ranges::count(operand.axes, dimension, &pef::Axis::dimension) == 1;
    bool varies = false;
    std::vector<std::string> factors;
    for (const pef::Axis &axis : operand.axes) {
      if (axis.dimension() != dimension)
        continue;
      varies |= axis.kind() != pef::AxisKind::Static;
      factors.push_back(formatAxis(axis, isAlone));
    }
    if (varies)
      shape[dimension] = fmt::format("{}", fmt::join(factors, " * "));
  }
  return shape;
}

std::string formatShape(const pef::OperandT &operand) {
  std::vector<std::string> extents;
  for (const Json &extent : describeShape(operand))
    extents.push_back(extent.is_string() ? extent.get<std::string>() : extent.dump());
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

std::string formatOperands(const pef::Tables<pef::OperandT> &operands) {
  std::string text;
  for (const auto &operand : operands)
    text += fmt::format("{}{}: {} {}", text.empty() ? "" : ", ", operand->name,
                        nameOf(operand->type), formatShape(*operand));
  return text;
}

std::string formatPadding(const pef::ModelT &model) {
  const pef::SignatureT &signature = *model.signature;
  if (!signature.padding_reason.empty())
    return (pef::isBareModule(model) ? "computed: " : "none, as each sequence runs alone: ") +
           signature.padding_reason;
  if (!pef::isBareModule(model))
    return "removed";
  if (signature.mask < 0)
    return "none, as no input marks any";
  return fmt::format("removed, where {} is {}", signature.inputs[signature.mask]->name,
                     1 - signature.real_value);
}

static Json describeOperands(const pef::Tables<pef::OperandT> &operands) {
  Json list = Json::array();
  for (const auto &operand : operands) {
    Json axes = Json::array();
    for (const pef::Axis &axis : operand->axes)
      axes.push_back({{"dimension", axis.dimension()},
                      {"kind", nameOf(axis.kind())},
                      {"size", axis.size()},
                      {"offset", axis.offset()},
                      {"divisor", axis.divisor()}});
    list.push_back({{"name", operand->name},
                    {"type", nameOf(operand->type)},
                    {"shape", describeShape(*operand)},
                    {"axes", axes},
                    {"limit", operand->limit > 0 ? Json(operand->limit) : Json()}});
  }
  return list;
}

Json describeSignature(const pef::SignatureT &signature) {
  Json excluded = Json::array();
  for (size_t i = 0; i < signature.excluded_lengths.size(); i += 2)
    excluded.push_back({signature.excluded_lengths[i], signature.excluded_lengths[i + 1]});
  bool hasMask = signature.mask >= 0 && signature.mask < std::ssize(signature.inputs);
  return {{"inputs", describeOperands(signature.inputs)},
          {"outputs", describeOperands(signature.outputs)},
          {"mask", hasMask ? Json(signature.inputs[signature.mask]->name) : Json()},
          {"real_value", signature.real_value},
          {"padding_reason", signature.padding_reason},
          {"excluded_lengths", excluded}};
}

} // namespace kiln
