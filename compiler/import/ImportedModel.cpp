// Builds an imported model's entry points, with the ports of its signature.

#include "compiler/import/ImportedModel.h"

#include "compiler/import/Import.h"

using namespace mlir;

namespace kiln {
namespace {

using pef::PortRole;

class ProgramParameters : public ParameterSource {
public:
  explicit ProgramParameters(const aten::Program &program) {
    for (const aten::Weight &weight : program.weights)
      if (weight.isParameter)
        weights[weight.name] = &weight;
  }

  void read(const pef::ParameterT &parameter, std::span<float> elements, ThreadPool &) override {
    weights.at(parameter.name)->read(elements);
  }

private:
  std::map<std::string, const aten::Weight *> weights;
};

/// A port needs a buffer that no other port has.
void addOutputPort(GraphBuilder &b, Value value, size_t operand, DenseSet<Value> &taken) {
  Value stored = value;
  while (auto reshape = stored.getDefiningOp<graph::ReshapeOp>())
    stored = reshape.getInput();
  if (isa<graph::InputOp, graph::WatchOp>(stored.getDefiningOp()) || !taken.insert(stored).second)
    value = graph::DetachOp::create(b, value);
  graph::OutputOp::create(b, aten::declarePort(b, PortRole::ModuleOutput, operand), value);
}

/// A loss over a vocabulary reads few rows of the logits, such as those of the masked tokens.
bool suitsSparseGradient(Value output) {
  constexpr int64_t minColumns = 4096;
  auto linear = output.getDefiningOp<graph::LinearOp>();
  return linear && graph::getColumns(output) >= minColumns;
}

/// Computes the linear layer again for only the rows that have a gradient. Just its backward
/// remains.
Value selectGradientRows(GraphBuilder &b, graph::LinearOp linear, size_t operand) {
  auto labelled =
      graph::RowsAttr::get(b.getContext(), "labelled", graph::getRows(linear.getType()).getBound());
  Value rows = b.getInput(aten::declarePort(b, PortRole::GradientRows, operand),
                          graph::getRowsType(labelled, {}, b.getI32Type()));
  Value input = graph::GatherOp::create(b, graph::withRows(linear.getInput().getType(), labelled),
                                        linear.getInput(), rows, /*padding_row=*/nullptr);
  auto copy = cast<graph::LinearOp>(b.clone(*linear));
  copy.getInputMutable().set(input);
  copy.getResult().setType(graph::withRows(linear.getType(), labelled));
  graph::setLabel(copy, nullptr);
  return copy;
}

} // namespace

ImportedModel::ImportedModel(const std::filesystem::path &path, const ImportSettings &settings)
    : program(std::make_unique<aten::Program>(path)),
      reading(std::make_unique<aten::Reading>(aten::findReading(*program, settings))) {}

ImportedModel::~ImportedModel() = default;

const pef::SignatureT &ImportedModel::getSignature() const { return reading->signature; }

std::string ImportedModel::getClassName() const {
  return program->className.empty() ? "Module" : program->className;
}

int64_t ImportedModel::getMaxLength() const { return reading->maxLength; }

int64_t ImportedModel::getStride() const { return reading->findings.stride; }

GraphOptions ImportedModel::adapt(GraphOptions options) const {
  options.isImported = true;
  int64_t rows = reading->findings.rowsPerSequence;
  options.maxSequences = std::clamp<int64_t>(options.tokenBudget / rows, 1, options.maxSequences);
  return options;
}

SmallVector<Value> ImportedModel::build(GraphBuilder &b, InputReader read) const {
  aten::Import import(*program, *reading, b,
                      [&](size_t input) { return read(*reading->signature.inputs[input]); });
  SmallVector<Value> outputs = import.build(/*asMatrices=*/true);
  // These keep the outputs in use until the caller has taken them.
  auto holders = llvm::map_to_vector(
      outputs, [&](Value output) { return graph::OutputOp::create(b, "output", output); });
  import.finish();
  return llvm::map_to_vector(holders, [](graph::OutputOp holder) {
    Value output = holder.getValue();
    holder.erase();
    return output;
  });
}

void ImportedModel::buildEntry(GraphBuilder &b, graph::EntryRole role) const {
  b.startEntry(role);
  bool hasBackward = role == graph::EntryRole::Autograd;
  aten::Import import(*program, *reading, b, [&](size_t input) -> Value {
    Value port = aten::readInputPort(b, *reading, input);
    if (!hasBackward || !program->inputs[input].requiresGrad)
      return port;
    return graph::WatchOp::create(b, port, aten::declarePort(b, PortRole::InputGradient, input));
  });
  SmallVector<Value> outputs = import.build(/*asMatrices=*/false);
  auto holders = llvm::map_to_vector(
      outputs, [&](Value output) { return graph::OutputOp::create(b, "output", output); });
  import.finish();
  DenseSet<Value> taken;
  for (auto [operand, holder] : llvm::enumerate(holders)) {
    outputs[operand] = holder.getValue();
    holder.erase();
    addOutputPort(b, outputs[operand], operand, taken);
  }
  const Value *sparse = llvm::find_if(outputs, suitsSparseGradient);
  for (auto [operand, output] : llvm::enumerate(outputs)) {
    if (!hasBackward || reading->signature.outputs[operand]->type != pef::OperandType::Float)
      continue;
    b.setLoc(output.getLoc());
    Value seeded = &output == sparse
                       ? selectGradientRows(b, output.getDefiningOp<graph::LinearOp>(), operand)
                       : output;
    graph::SeedOp::create(b, seeded,
                          b.getInput(aten::declarePort(b, PortRole::OutputGradient, operand),
                                     cast<RankedTensorType>(seeded.getType())));
  }
}

std::unique_ptr<ParameterSource> ImportedModel::openParameters() const {
  return std::make_unique<ProgramParameters>(*program);
}

} // namespace kiln
