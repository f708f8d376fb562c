// Gives the interpreter the inputs and the parameters, and lays its results out for the ports.

#include "compiler/import/Import.h"

using namespace mlir;

namespace kiln::aten {

static_assert(static_cast<int>(pef::AxisKind::Batch) == Extent::Batch &&
              static_cast<int>(pef::AxisKind::Length) == Extent::Length);

pef::Axis toAxis(uint32_t dimension, Extent extent) {
  return {dimension, static_cast<uint32_t>(extent.size), static_cast<int32_t>(extent.offset),
          static_cast<uint32_t>(extent.divisor), static_cast<pef::AxisKind>(extent.kind)};
}

Tensor createTensor(Terms &terms, const pef::OperandT &operand) {
  Tensor tensor{Dims(operand.rank), terms.literal(0), operand.type};
  for (const pef::Axis &axis : operand.axes)
    tensor.dims[axis.dimension()].push_back(terms.createAxis(
        {static_cast<Extent::Kind>(axis.kind()), axis.size(), axis.offset(), axis.divisor()}));
  return tensor;
}

/// The order in which a port holds a sequence's elements.
static Axes getPortAxes(const Tensor &tensor) {
  return join(lengthsOf(tensor.axes()),
              llvm::filter_to_vector(tensor.axes(), std::mem_fn(&Axis::isStatic)));
}

std::string declarePort(GraphBuilder &b, pef::PortRole role, size_t operand) {
  std::string port = fmt::format("{}.{}", pef::nameOf(role), operand);
  b.getInterface().ports[port] = {role, "", static_cast<int32_t>(operand)};
  return port;
}

Value readInputPort(GraphBuilder &b, const Reading &reading, size_t input) {
  Terms terms(1);
  Axes axes = getPortAxes(createTensor(terms, *reading.signature.inputs[input]));
  graph::RowsAttr rows = lengthsOf(axes).empty() ? b.getSequenceRows() : b.getTokenRows();
  Axes features = without(axes, lengthsOf(axes));
  SmallVector<int64_t> shape(features.empty() ? 0 : 1, countElements(features));
  return b.getInput(declarePort(b, pef::PortRole::ModuleInput, input),
                    graph::getRowsType(rows, shape, b.getF32Type()));
}

Import::Import(const Program &program, const Reading &reading, GraphBuilder &b,
               const std::function<Value(size_t)> &readInput)
    : program(program), reading(reading), b(b), terms(reading.maxLength), e(b, terms),
      interpreter(program, *reading.schedule, e, reading.example),
      before(b.getBlock()->empty() ? nullptr : &b.getBlock()->back()) {
  interpreter.readParameter = std::bind_front(&Import::readParameter, this);
  const pef::SignatureT &signature = reading.signature;
  for (auto [index, input] : llvm::enumerate(program.inputs)) {
    Tensor tensor = createTensor(terms, *signature.inputs[index]);
    // The signature may have gained a batch axis where the program has a size of one.
    for (auto [dim, given] : llvm::zip_equal(tensor.dims, input.shape))
      if (given.symbol.empty() && given.size == 1)
        dim.clear();
    Axes axes = getPortAxes(tensor);
    bool isMask = std::cmp_equal(index, signature.mask);
    if (isMask && reading.removesPadding) {
      Term isReal = apply(Op::IsReal, {terms.index(axes[0])});
      tensor.term = signature.real_value == 1 ? isReal : negate(isReal);
    } else {
      Source &source = terms.createSource();
      source.input = static_cast<int>(index);
      source.create = std::bind_front(readInput, index);
      if (isMask || input.type == pef::OperandType::Boolean)
        source.shortest = source.longest = {0, 1};
      tensor.term = terms.load(source, axes);
    }
    interpreter.define(input.name, tensor);
  }
}

Value Import::readParameter(const Weight &weight) {
  // The back ends update and sum at most matrices.
  SmallVector<int64_t> view =
      llvm::filter_to_vector(weight.shape, [](int64_t size) { return size != 1; });
  if (weight.shape.size() == 1 || weight.shape.size() == 2)
    view.assign(weight.shape.begin(), weight.shape.end());
  else if (view.size() != 2)
    view = view.size() < 2
               ? SmallVector<int64_t>{weight.elementCount}
               : SmallVector<int64_t>{view[0], weight.elementCount / std::max<int64_t>(view[0], 1)};
  if (weight.elementCount == 0)
    throw badInput("the parameter {:.200} is empty", weight.name);
  // What is computed from it is erased again, and the artifact should not hold it.
  if (reading.unusedParameters.contains(weight.name))
    return graph::ZerosOp::create(b, RankedTensorType::get(view, b.getF32Type()));
  parameters.insert(weight.name);
  pef::ParameterT parameter{.name = weight.name, .shape = weight.shape};
  parameter.aliases = weight.aliases;
  Value value = b.read(parameter, view);
  if (!weight.requiresGrad)
    b.freeze(weight.name);
  return value;
}

Value Import::storeOutput(const Output &output, bool asMatrix) {
  const Tensor &tensor = outputs.emplace_back(interpreter.read(output.value));
  Axes axes = getPortAxes(tensor), rows = lengthsOf(axes);
  bool isBatched = llvm::is_contained(llvm::make_second_range(reading.symbols), Extent::Batch);
  if (rows.size() > 1 || tensor.selection || !program.types.contains(output.value))
    throw badInput("it has two lengths or a size that depends on the data, or is complex");
  if (isBatched && llvm::none_of(tensor.axes(), std::mem_fn(&Axis::isBatch)))
    throw badInput("it has no batch dimension");
  Stored stored = e.store(tensor.term);
  if (Axes own = e.getRowAxes(stored); !asMatrix && stored.kind() == Layout::Sequences &&
                                       own.size() > rows.size() &&
                                       ArrayRef(axes).take_front(own.size()) == ArrayRef(own))
    rows = own;
  return e.arrange(stored, {Layout::Sequences, rows, {without(axes, rows)}});
}

/// A layer is the outermost module whose name is a number, as those of a ModuleList are.
void Import::noteLayers() {
  std::vector<std::string> &layers = b.getOutline().layers;
  std::set<std::string> known(layers.begin(), layers.end());
  for (const Step &step : reading.schedule->steps) {
    StringRef path = step.node->path;
    for (StringRef name : llvm::split(path, '.')) {
      if (name.empty() || !llvm::all_of(name, llvm::isDigit))
        continue;
      if (std::string layer(path.begin(), name.end()); known.insert(layer).second)
        layers.push_back(layer);
      break;
    }
  }
}

SmallVector<Value> Import::build(bool asMatrices) {
  interpreter.run();
  noteLayers();
  return llvm::map_to_vector(reading.outputs, [&](const Output &output) {
    try {
      return storeOutput(output, asMatrices);
    } catch (const Error &error) {
      throw badInput("Kiln cannot import the output `{:.80}` of {}: {}", output.name,
                     program.source, error.what());
    }
  });
}

pef::Tables<pef::OperandT> Import::describeOutputs() const {
  pef::Tables<pef::OperandT> described;
  for (auto [output, tensor] : llvm::zip_equal(reading.outputs, outputs)) {
    pef::OperandT &operand = *described.emplace_back(std::make_unique<pef::OperandT>());
    operand.name = output.name;
    operand.type = tensor.type;
    operand.rank = tensor.rank();
    for (auto [dimension, dim] : llvm::enumerate(tensor.dims))
      for (Axis axis : dim)
        operand.axes.push_back(toAxis(dimension, axis.extent));
  }
  return described;
}

/// The builder remembers its inputs, reads and zeros, so those stay.
static bool isRemembered(Operation *op) {
  return isa<graph::InputOp, graph::ReadOp, graph::ZerosOp>(op);
}

void Import::eraseUnused() {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*b.getBlock()))) {
    if (&op == before)
      break;
    if (!isRemembered(&op) && isOpTriviallyDead(&op))
      op.erase();
  }
}

std::set<std::string> Import::findUnusedParameters() {
  eraseUnused();
  std::set<std::string> unused = parameters;
  for (auto read : b.getBlock()->getOps<graph::ReadOp>())
    if (!read->use_empty())
      unused.erase(read.getGlobal().str());
  return unused;
}

/// Merges equal ops that are not layers, such as each layer's rotary angles and buckets.
static void mergeEqualOps(ArrayRef<Operation *> ops) {
  using Flags = OperationEquivalence::Flags;
  std::unordered_map<size_t, SmallVector<Operation *, 1>> known;
  for (Operation *op : ops) {
    auto &similar = known[OperationEquivalence::computeHash(
        op, OperationEquivalence::directHashValue, OperationEquivalence::ignoreHashValue,
        Flags::IgnoreLocations)];
    auto *same = llvm::find_if(similar, [&](Operation *other) {
      return OperationEquivalence::isEquivalentTo(op, other, Flags::IgnoreLocations);
    });
    if (same == similar.end())
      similar.push_back(op);
    else
      op->replaceAllUsesWith(*same);
  }
}

void Import::finish() {
  auto getUnplaced = [&] {
    SmallVector<Operation *> ops;
    for (Operation *op = before ? before->getNextNode() : &b.getBlock()->front(); op;
         op = op->getNextNode())
      if (!e.isPlaced(op) && !isRemembered(op) && op->getNumResults() == 1)
        ops.push_back(op);
    return ops;
  };
  mergeEqualOps(getUnplaced());
  eraseUnused();
  // These have sites so that they are recomputed with their layer.
  for (Operation *op : getUnplaced())
    if (graph::getRows(op->getResult(0).getType()))
      b.place(op, {graph::getModulePaths(op->getLoc())[0].str(), OpKind::Add});

  // A rule freezes a parameter through the layers that read it. Any other gets a site of its own.
  for (auto read : b.getBlock()->getOps<graph::ReadOp>()) {
    auto isLayer = [&](Operation *user) {
      return e.isPlaced(user) &&
             isa<graph::LinearOp, graph::GatherOp, graph::LayerNormOp, graph::RmsNormOp>(user);
    };
    if (!parameters.contains(read.getGlobal().str()) || llvm::any_of(read->getUsers(), isLayer))
      continue;
    auto [owner, name] = read.getGlobal().rsplit('.');
    b.place(read, {name.empty() ? Emitter::rootPath : owner.str(), OpKind::Parameter});
    if (graph::getDecisions(read).getFreeze())
      b.freeze(read.getGlobal());
  }
}

} // namespace kiln::aten
