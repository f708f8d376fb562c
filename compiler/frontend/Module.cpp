// Builds the graph ops of the layers that work on each row independently.
#include "compiler/frontend/Module.h"

#include "dialects/graph/Primitives.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace kiln {

using graph::Expr;

int64_t getWidth(Value rows) { return cast<RankedTensorType>(rows.getType()).getDimSize(1); }

RankedTensorType withFeatures(Value model, ArrayRef<int64_t> features) {
  return graph::getRowsType(graph::getRows(model.getType()), features,
                            Float32Type::get(model.getContext()));
}

Module Module::operator[](StringRef name) const {
  Module child = *this;
  child.path += (path.empty() ? "" : ".") + name.str();
  return child;
}

Module Module::base(StringRef name) const {
  Module child = (*this)[name];
  child.isInHead = false;
  return child;
}

Module Module::storedApart(StringRef name) const {
  Module child = base(name);
  child.directory = child.path;
  return child;
}

Module Module::layer(int64_t index) const {
  Module child = (*this)[std::to_string(index)];
  if (!llvm::is_contained(b.getOutline().layers, child.path))
    b.getOutline().layers.push_back(child.path);
  return child;
}

Module Module::storedAs(const Module &former) const {
  Module same = *this;
  same.formerPath = former.path;
  return same;
}

Module Module::initializedFrom(TruncatedNormal distribution) const {
  Module same = *this;
  same.distribution = distribution;
  return same;
}

GraphBuilder &Module::builder() const {
  b.setLoc(NameLoc::get(b.getStringAttr(path)));
  return b;
}

pef::ParameterT Module::describe(StringRef name, std::vector<int64_t> shape,
                                 pef::Initializer initializer) const {
  pef::ParameterT parameter;
  parameter.name = (*this)[name].path;
  if (!directory.empty())
    parameter.name[directory.size()] = '/';
  if (!formerPath.empty())
    parameter.stored_names = {formerPath + "." + name.str()};
  parameter.shape = std::move(shape);
  parameter.initializer = initializer;
  parameter.deviation =
      static_cast<float>(distribution ? distribution->deviation : b.getInitializerRange());
  parameter.cutoff = static_cast<float>(distribution ? distribution->cutoff : 0);
  parameter.in_head = isInHead;
  return parameter;
}

Value Module::parameter(StringRef name, std::vector<int64_t> shape, pef::Initializer initializer,
                        ArrayRef<int64_t> view) const {
  return builder().read(describe(name, std::move(shape), initializer), view);
}

Value Module::embedding(StringRef port, const EmbeddingTable &table) const {
  return embedding(builder().getTokenInput(port), table);
}

Value Module::embedding(Value indices, const EmbeddingTable &table) const {
  pef::ParameterT weight = describe("weight", {table.rows, table.width}, table.initializer);
  weight.zero_row = table.paddingRow;
  Value rows = builder().read(weight);
  auto op = graph::GatherOp::create(b, withFeatures(indices, table.width), rows, indices,
                                    table.paddingRow < 0 ? nullptr
                                                         : b.getI64IntegerAttr(table.paddingRow));
  return b.placeOutput(op, {path, OpKind::Embedding});
}

Value Module::biasOrZeros(int64_t features, bool hasBias) const {
  return hasBias ? b.read(describe("bias", {features}, pef::Initializer::Zeros))
                 : b.getZeros(features);
}

Value Module::linear(Value input, int64_t features, bool hasBias) const {
  Value weight =
      builder().read(describe("weight", {features, getWidth(input)}, pef::Initializer::Normal));
  return linear(input, weight, biasOrZeros(features, hasBias));
}

Value Module::linear(Value input, Value weight, Value bias) const {
  int64_t features = cast<RankedTensorType>(weight.getType()).getDimSize(0);
  auto op = graph::LinearOp::create(builder(), withFeatures(input, features), input, weight,
                                    bias ? bias : b.getZeros(features));
  return b.placeOutput(op, {path, OpKind::Linear});
}

Value Module::tiedWeight(StringRef embedding) const {
  pef::ParameterT &table = builder().getParameter(embedding);
  pef::ParameterT own = describe("weight", table.shape, pef::Initializer::Normal);
  if (b.tiesWeights()) {
    table.aliases = {own.name};
    return b.read(table);
  }
  own.fallback = table.name;
  return b.read(own);
}

Value Module::tiedLinear(Value input, StringRef embedding, const Module &biasOwner) const {
  Value weight = tiedWeight(embedding);
  int64_t features = cast<RankedTensorType>(weight.getType()).getDimSize(0);
  pef::ParameterT bias = describe("bias", {features}, pef::Initializer::Zeros);
  // In an untied model, `transformers` 5 uses the layer's own bias and version 4 uses its owner's,
  // so the bias is saved under both names.
  if (std::string owned = biasOwner["bias"].path; owned != bias.name && b.tiesWeights())
    bias.aliases = {std::exchange(bias.name, owned)};
  else if (owned != bias.name)
    bias.stored_names = {bias.name, owned};
  return linear(input, weight, b.read(bias));
}

Value Module::layerNorm(Value input, double epsilon, bool hasBias) const {
  Value weight = builder().read(describe("weight", {getWidth(input)}, pef::Initializer::Ones));
  Value bias = biasOrZeros(getWidth(input), hasBias);
  auto op = graph::LayerNormOp::create(b, input, weight, bias, b.getF32FloatAttr(epsilon));
  return b.placeOutput(op, {path, OpKind::LayerNorm});
}

Value Module::rmsNorm(Value input, RmsNorm form, std::optional<int64_t> size) const {
  Value weight = parameter("weight", {size.value_or(getWidth(input))},
                           form.offset == 0 ? pef::Initializer::Ones : pef::Initializer::Zeros);
  auto op = graph::RmsNormOp::create(b, input, weight, b.getF32FloatAttr(form.epsilon),
                                     b.getF32FloatAttr(form.offset));
  return b.placeOutput(op, {path, OpKind::LayerNorm});
}

Value Module::activation(Value input, graph::Activation function) const {
  return b.placeOutput(graph::ActivationOp::create(builder(), function, input),
                       {path, OpKind::Activation});
}

SmallVector<Value> Module::chunk(Value input, int64_t parts, OpKind site) const {
  int64_t width = getWidth(input) / parts;
  return llvm::map_to_vector(llvm::seq(parts), [&](int64_t part) -> Value {
    auto op = graph::SliceOp::create(builder(), withFeatures(input, width), input, part * width);
    b.place(op, {path, site});
    return op;
  });
}

Value Module::multiply(Value lhs, Value rhs) const {
  Value product = graph::map(builder(), {lhs, rhs}, [](ArrayRef<Expr> x) { return x[0] * x[1]; });
  b.place(product.getDefiningOp(), {path, OpKind::Activation});
  return product;
}

Value Module::gatedActivation(Value input, graph::Activation function) const {
  SmallVector<Value> halves = chunk(input, 2, OpKind::Activation);
  return multiply(activation(halves[0], function), halves[1]);
}

Value Module::gatedProjection(Value input, int64_t features, graph::Activation function) const {
  Module act = (*this)["act_fn"];
  Value gate =
      act.activation((*this)["gate_proj"].linear(input, features, /*hasBias=*/false), function);
  return act.multiply(gate, (*this)["up_proj"].linear(input, features, /*hasBias=*/false));
}

Value Module::scale(Value input, double factor) const {
  return graph::map(builder(), input, [&](ArrayRef<Expr> x) { return x[0] * factor; });
}

Value Module::normalize(Value input) const {
  // The default of torch.nn.functional.normalize.
  return graph::NormalizeOp::create(builder(), input, b.getF32FloatAttr(1e-12));
}

graph::DropoutOp Module::createDropout(Value input, double rate) const {
  if (!b.isDropoutOn() || rate == 0) {
    b.getOutline().idleModules.push_back(path);
    return nullptr;
  }
  graph::RowsAttr rows = graph::getRows(input.getType());
  Value rngKeys =
      rows.getFixed() ? builder().getSharedRngKeys(rows) : builder().getTokenInput("rng_keys");
  if (graph::getRows(rngKeys.getType()) != rows)
    rngKeys = firstRows(rngKeys);
  // The dropout's key is an operand, so that layers can use one kernel and still get different
  // masks. The use count gives a module that is called twice a different mask each time.
  uint64_t hash = llvm::xxh3_64bits(path) + b.countUse(path);
  Value key = arith::ConstantIntOp::create(b, static_cast<int32_t>(hash), 32);
  return graph::DropoutOp::create(b, input, rngKeys, key, b.getF32FloatAttr(rate));
}

Value Module::dropout(Value input, double rate) const {
  graph::DropoutOp op = createDropout(input, rate);
  return op ? b.placeOutput(op, {path, OpKind::Dropout}) : input;
}

Value Module::add(Value lhs, Value rhs) const {
  return b.placeOutput(graph::AddOp::create(builder(), lhs, rhs), {path, OpKind::Add});
}

graph::CrossEntropyOp Module::crossEntropy(Value logits, Value labels, Value weights) const {
  double smoothing = b.getLabelSmoothing();
  Value classWeights;
  if (smoothing > 0)
    classWeights = builder().getInput("class_weights",
                                      RankedTensorType::get(getWidth(logits), b.getF32Type()));
  auto op = graph::CrossEntropyOp::create(builder(), logits, labels, weights);
  if (classWeights) {
    double share = smoothing / static_cast<double>(getWidth(logits));
    op.getClassWeightsMutable().assign(classWeights);
    op.setOnValueAttr(b.getF32FloatAttr(static_cast<float>(1 - smoothing + share)));
    op.setOffValueAttr(b.getF32FloatAttr(static_cast<float>(share)));
  }
  b.place(op, {path, OpKind::Loss});
  return op;
}

Value Module::penalty(graph::Penalty function, Value logits, Value targets, Value weights) const {
  Type scalar = RankedTensorType::get({}, b.getF32Type());
  auto op = graph::PenaltyOp::create(builder(), scalar, function, logits, targets, weights);
  b.place(op, {path, OpKind::Loss});
  return op;
}

} // namespace kiln
