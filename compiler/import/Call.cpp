// Reads a call's arguments, and assembles the table of rules.

#include "compiler/import/Call.h"

namespace kiln::aten {

using llvm::StringRef;

const Argument *Call::find(StringRef name) {
  asked.insert(name);
  auto found = llvm::find_if(node.arguments, [&](auto &one) { return one.first == name; });
  return found == node.arguments.end() || found->second.kind == Argument::None ? nullptr
                                                                               : &found->second;
}

const Argument &Call::get(StringRef name) {
  if (const Argument *argument = find(name))
    return *argument;
  throw badInput("Kiln has only the form of this op that takes `{}`", name.str());
}

bool Call::has(StringRef name) { return find(name) != nullptr; }

Tensor Call::toTensor(const Argument &argument) {
  if (argument.kind == Argument::Name)
    return read(argument.text);
  if (argument.kind != Argument::Number)
    throw badInput("an argument is neither a tensor nor a number");
  return {{}, terms.literal(argument.number)};
}

Tensor Call::self() { return tensor(node.arguments.empty() ? "self" : node.arguments[0].first); }

Tensor Call::tensor(StringRef name) { return toTensor(get(name)); }

Tensor Call::tensor(StringRef name, double otherwise) {
  return has(name) ? tensor(name) : Tensor{{}, terms.literal(otherwise)};
}

SmallVector<Tensor> Call::tensors(StringRef name) {
  const Argument &list = get(name);
  if (list.kind != Argument::List)
    return {toTensor(list)};
  return llvm::map_to_vector(list.items, [&](const Argument &item) {
    return item.kind == Argument::None ? Tensor() : toTensor(item);
  });
}

SmallVector<Tensor> Call::operands() {
  return llvm::map_to_vector(node.arguments, [&](auto &one) { return tensor(one.first); });
}

static double toNumber(const Tensor &tensor, StringRef name) {
  Term value = tensor.term && tensor.term->isKnown ? collectSizes(tensor.term) : nullptr;
  if (!value || value->op != Op::Literal)
    throw badInput("its `{}` is not a constant", name.str());
  return value->literal;
}

static int64_t toInteger(double number) {
  constexpr auto limit = static_cast<double>(maxElements);
  return std::isnan(number) ? 0 : static_cast<int64_t>(std::clamp(number, -limit, limit));
}

double Call::number(StringRef name, std::optional<double> otherwise) {
  return otherwise && !has(name) ? *otherwise : toNumber(tensor(name), name);
}

int64_t Call::integer(StringRef name, std::optional<int64_t> otherwise) {
  return otherwise && !has(name) ? *otherwise : toInteger(number(name));
}

SmallVector<int64_t> Call::integers(StringRef name) {
  if (!has(name))
    return {};
  return llvm::map_to_vector(tensors(name),
                             [&](const Tensor &one) { return toInteger(toNumber(one, name)); });
}

SmallVector<Size> Call::sizes(StringRef name) {
  return llvm::map_to_vector(tensors(name), [&](const Tensor &one) {
    if (!one.term)
      throw badInput("its `{}` holds None", name.str());
    return toSize(one.term);
  });
}

std::string Call::text(StringRef name) {
  const Argument *argument = find(name);
  return argument && argument->kind == Argument::Text ? argument->text : "";
}

double Call::getExample(Term size) const {
  if (!size->isKnown || !size->axes.empty())
    throw badInput("a size depends on the elements of a tensor");
  return evaluate(size, example);
}

void Call::requireAllRead() const {
  // The result's type is known from the file, and these choose only where and how it is stored.
  constexpr StringRef harmless[] = {
      "dtype",        "device",        "layout",       "pin_memory", "copy",
      "non_blocking", "memory_format", "implicit",     "sparse",     "sparse_grad",
      "cudnn_enable", "cudnn_enabled", "half_to_float"};
  for (const auto &[name, argument] : node.arguments)
    if (argument.kind != Argument::None && !asked.contains(name) &&
        !llvm::is_contained(harmless, name))
      throw badInput("Kiln does not support its argument `{:.80}`", name);
}

Rules::Rules() {
  for (auto addRules : {addPointwiseRules, addFactoryRules, addViewRules, addIndexingRules,
                        addReductionRules, addLayerRules, addSignalRules})
    addRules(*this);
}

const Rules &Rules::get() {
  static const Rules rules;
  return rules;
}

void Rules::add(StringRef names, const Rule &rule) {
  for (StringRef name : llvm::split(names, ' '))
    try_emplace(name, rule);
}

} // namespace kiln::aten
