// A view is computed again when it is read after its memory has changed, and a change to a view is
// written back to the tensor that it is a view of.

#include "compiler/import/Interpreter.h"

#include "compiler/import/Attention.h"
#include "compiler/import/Idioms.h"

#include <llvm/Support/SaveAndRestore.h>

namespace kiln::aten {

/// The longest chain of views that a change passes through.
static constexpr int maxViewDepth = 100;
/// A longer formula is stored, so that none grows without bound.
static constexpr int64_t maxFormulaWeight = 150;
static constexpr int64_t maxBufferElements = 1 << 28;

static Error ambiguousChange() {
  return badInput("a tensor is changed in place, and only its strides tell whether a reshaped one "
                  "changes with it. Use `view` or `clone`");
}

static bool isOneOf(const Node &node, std::initializer_list<llvm::StringRef> ops) {
  return llvm::is_contained(ops, llvm::StringRef(node.target).split('.').second.split('.').first);
}

/// A model whose weights have 16 bits is computed in fp32, so its casts are left out.
static bool roundsOnPurpose(const Program &program, const Node &cast) {
  auto isNarrow = [&](const auto &weight) { return program.narrowValues.contains(weight.first); };
  return !cast.results.empty() && program.narrowValues.contains(cast.results[0]) &&
         llvm::none_of(program.placeholders, isNarrow);
}

int &Interpreter::getVersion(const std::string &name) {
  auto owner = schedule.owners.find(name);
  return versions[owner == schedule.owners.end() ? name : owner->second];
}

Tensor Interpreter::readWeight(const Weight &weight) {
  Tensor &tensor = weights[&weight];
  if (tensor.term)
    return tensor;
  for (int64_t size : weight.shape)
    tensor.dims.push_back(createDim(e.terms, {size}));
  tensor.type = getOperandType(weight.storage.type);
  if (weight.isParameter) {
    Source &source = e.terms.createSource();
    source.create = [this, &weight] { return readParameter(weight); };
    tensor.term = e.terms.load(source, tensor.axes());
    return tensor;
  }
  if (weight.elementCount > maxBufferElements)
    throw badInput("the buffer {:.200} has more than {} elements", weight.name, maxBufferElements);
  std::vector<float> elements(weight.elementCount);
  weight.read(elements);
  if (tensor.type == pef::OperandType::Integer &&
      llvm::any_of(elements, [](float one) { return std::abs(one) >= largestExactInteger; }))
    throw badInput("the buffer {:.200} holds integers beyond 2^24", weight.name);
  tensor.term = e.createTable(std::move(elements), tensor.axes());
  return tensor;
}

Tensor Interpreter::read(const std::string &name) {
  if (auto weight = program.placeholders.find(name); weight != program.placeholders.end())
    return readWeight(*weight->second);
  auto found = bindings.find(name);
  if (found == bindings.end())
    throw badInput("Kiln does not compute its operand {:.80}", name);
  Binding &binding = found->second;
  if (binding.mayHaveChanged)
    throw ambiguousChange();
  if (!binding.view || binding.version == getVersion(name))
    return binding.tensor;
  llvm::SaveAndRestore nested(depth, depth + 1);
  const Step &step = *binding.view;
  if (depth > maxViewDepth || (!step.isInPlace && step.rule->kind == Rule::ViewOrCopy))
    throw ambiguousChange();
  bind(step, step.isInPlace ? read(step.getSelf().str()) : apply(step));
  return binding.tensor;
}

void Interpreter::write(const std::string &name, const Tensor &changed) {
  llvm::SaveAndRestore nested(depth, depth + 1);
  Binding &binding = bindings[name];
  // Whether it is a view matters only if its origin is read again.
  if (binding.view && !binding.view->isInPlace && binding.view->rule->kind == Rule::ViewOrCopy) {
    bindings[schedule.owners.lookup(name)].mayHaveChanged = true;
    binding.view = nullptr;
  }
  if (!binding.view) {
    pef::OperandType type = binding.tensor.type;
    binding.tensor = changed;
    binding.tensor.type = type;
    ++getVersion(name);
    return;
  }
  const Step &step = *binding.view;
  if (depth > maxViewDepth || (!step.isInPlace && !step.rule->writeBack))
    throw badInput("Kiln cannot change a tensor through the result of {:.80}", step.node->target);
  write(step.getSelf().str(), step.isInPlace ? changed : apply(step, &changed)[0]);
}

Tensor Interpreter::readOperand(const Step &step, const std::string &name) {
  Tensor operand = read(name);
  if (operand.selection && !isOneOf(*step.node, {"view", "reshape", "slice", "select"}))
    throw badInput("the size of `x[mask]` depends on the mask's elements");
  if (operand.rank() > 0 && !program.types.contains(name) && !isOneOf(*step.node, {"real"}))
    throw badInput("Kiln has no complex numbers, and no floats of fewer than 16 bits");
  return operand;
}

/// With `changed`, applies the view's inverse.
Results Interpreter::apply(const Step &step, const Tensor *changed) {
  const Node &node = *step.node;
  auto getType = [&](size_t result) {
    auto found = result < node.results.size() ? program.types.find(node.results[result])
                                              : program.types.end();
    return found == program.types.end() ? pef::OperandType::Float : found->second;
  };
  auto reader = [&](const std::string &name) { return readOperand(step, name); };
  Call call(e, node, reader, example, getType(0));
  if (changed)
    return step.rule->writeBack(call, *changed);
  Results results = step.rule->apply(call);
  call.requireAllRead();
  if (isOneOf(node, {"to", "_to_copy"}) && roundsOnPurpose(program, node) &&
      !results[0].term->isKnown && call.self().type == pef::OperandType::Float)
    throw badInput("it rounds to 16 bits in an fp32 model. Choose a precision for Kiln instead");
  for (auto [index, result] : llvm::enumerate(results)) {
    result.type = getType(index);
    if (result.dims.size() > maxRank || result.axes().size() > 2 * maxRank)
      throw badInput("its result has more than {} dimensions", maxRank);
    if (llvm::count_if(result.axes(), std::mem_fn(&Axis::isBatch)) > 1)
      throw mixesSequences();
  }
  return results;
}

/// A formula stays one for as long as it has a single reader, in the same module, that can take it
/// so.
bool Interpreter::shouldStore(const std::string &name, Term term) const {
  auto found = schedule.readers.find(name);
  // Such a term is a mask, or is on its way into attention.
  if (found == schedule.readers.end() || term->isKnown || lengthsOf(term->axes).size() > 1 ||
      getPlainAxes(splitScale(term).first))
    return false;
  if (!findSubterms(term, [](Term part) { return part->source && part->source->heads; }).empty())
    return false;
  if (term->weight > maxFormulaWeight)
    return true;
  const Step &reader = found->second.front();
  bool isTaken = found->second.size() == 1 && reader.rule && reader.rule->kind != Rule::Layer &&
                 e.isInModuleOf(*reader.node);
  return !isTaken && !isPartOfNorm(term);
}

void Interpreter::bind(const Step &step, const Results &results) {
  for (auto [name, result] : llvm::zip(step.node->results, results)) {
    Tensor tensor = result;
    if (!tensor.selection && shouldStore(name, tensor.term))
      tensor.term = e.realize(tensor.term);
    bool isView = schedule.owners.contains(name);
    bindings[name] = {tensor, isView ? &step : nullptr, getVersion(name)};
  }
}

void Interpreter::execute(const Step &step) {
  if (!step.rule)
    throw badInput("{}", missingOp);
  Results results = apply(step);
  if (step.isSeenLater && !results.empty())
    write(step.getSelf().str(), results[0]);
  bind(step, results);
}

void Interpreter::run() {
  for (const Step &step : schedule.steps) {
    e.moveTo(*step.node);
    try {
      execute(step);
    } catch (const Error &error) {
      throw badInput("Kiln cannot import {} of {}: {}", e.describeNode(), program.source,
                     error.what());
    }
  }
}

} // namespace kiln::aten
