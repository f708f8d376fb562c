// The nodes that the softmax replaces stay in the program, and run only if something else reads
// them.

#include "compiler/import/Softmaxes.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringMap.h>

namespace kiln::aten {
namespace {

class Producers {
public:
  /// The node that computes an operand, if it is this op with just these arguments.
  const Node *find(const Argument &operand, llvm::StringRef target, size_t arguments) const {
    const Node *node = operand.kind == Argument::Name ? nodes.lookup(operand.text) : nullptr;
    return node && node->target == target && node->arguments.size() == arguments ? node : nullptr;
  }

  /// The dimension along which this op reduces `input` to `operand`, if it keeps that one.
  std::optional<double> findReduction(const Argument &operand, llvm::StringRef target,
                                      const Argument &input) const {
    const Node *node = find(operand, target, 3);
    if (!node || get(*node, 0).text != input.text || get(*node, 2).number != 1)
      return std::nullopt;
    const Argument &given = get(*node, 1), &only = given.items.size() == 1 ? given.items[0] : given;
    return only.kind == Argument::Number ? std::optional(only.number) : std::nullopt;
  }

  static const Argument &get(const Node &node, size_t index) {
    return node.arguments[index].second;
  }

  /// The nodes by their first results.
  llvm::StringMap<const Node *> nodes;
};

/// The operand of the exponential, without the maximum that is subtracted from it.
Argument withoutShift(const Producers &producers, const Argument &exponent, double dimension) {
  const Node *difference = producers.find(exponent, "aten.sub.Tensor", 2);
  if (!difference)
    return exponent;
  const Argument &x = Producers::get(*difference, 0), *shift = &Producers::get(*difference, 1);
  if (const Node *detach = producers.find(*shift, "aten.detach.default", 1))
    shift = &Producers::get(*detach, 0);
  bool isMaximum = producers.findReduction(*shift, "aten.amax.default", x) == dimension ||
                   producers.findReduction(*shift, "aten.max.dim", x) == dimension;
  return isMaximum ? x : exponent;
}

} // namespace

void recognizeSoftmaxes(std::vector<Node> &nodes) {
  Producers producers;
  for (Node &node : nodes) {
    // An op that works in place may change what an earlier node has read.
    if (llvm::StringRef(node.target).contains("_.") && node.target != "aten.detach_.default")
      producers.nodes.clear();
    if (!node.results.empty())
      producers.nodes[node.results[0]] = &node;
    if (node.target != "aten.div.Tensor" || node.arguments.size() != 2)
      continue;
    const Argument &weights = Producers::get(node, 0);
    const Node *exponential = producers.find(weights, "aten.exp.default", 1);
    std::optional<double> dimension =
        producers.findReduction(Producers::get(node, 1), "aten.sum.dim_IntList", weights);
    if (!exponential || !dimension)
      continue;
    node.target = "aten.softmax.int";
    node.arguments = {
        {"self", withoutShift(producers, Producers::get(*exponential, 0), *dimension)},
        {"dim", {Argument::Number, "", *dimension}}};
  }
}

} // namespace kiln::aten
