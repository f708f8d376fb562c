// Builds LoRA's adapters from ordinary ops, so that every later pass treats them like any layer.
#include "dialects/graph/Annotations.h"
#include "dialects/graph/Primitives.h"
#include "passes/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_APPLYLORA
#include "passes/Passes.h.inc"

namespace {

/// Adds the adapters of one entry point.
class AdapterBuilder {
public:
  AdapterBuilder(graph::EntryOp entry, SymbolTable &symbols, bool hasDropout)
      : entry(entry), symbols(symbols), b(entry.getLoc(), entry), hasDropout(hasDropout) {}

  /// The update is computed first, so that adding it is an epilogue of the frozen matmul.
  void adapt(graph::LinearOp base, graph::LoraAttr lora) {
    using graph::Shard;
    std::string path = graph::getModulePaths(base.getLoc()).front().str();
    Shard shard = graph::getDecisions(base).getShard();
    bool isByRow = shard == Shard::Row;
    b.setInsertionPoint(base);

    enter(path + ".lora_A", graph::deriveDecisions(base, isByRow ? shard : Shard::Replicate));
    Value x = base.getInput();
    if (hasDropout && !lora.getDropout().getValue().isZero())
      x = dropOut(x, lora.getDropout());
    x = project(x, lora.getRank());
    x = place(graph::map(b, x, [&](ArrayRef<graph::Expr> down) {
      return down[0] * lora.getScale().getValueAsDouble();
    }));
    enter(path + ".lora_B", graph::deriveDecisions(base, isByRow ? Shard::Replicate : shard));
    Value update = project(x, graph::getColumns(base));

    b.setInsertionPointAfter(base);
    b.setLoc(base.getLoc());
    Operation *sum = place(graph::AddOp::create(b, base, update)).getDefiningOp();
    base.getResult().replaceAllUsesExcept(sum->getResult(0), sum);
    graph::setLabel(sum, graph::getLabel(base));
    graph::setLabel(base, nullptr);
  }

private:
  void enter(std::string path, graph::DecisionsAttr given) {
    module = std::move(path);
    decisions = given;
    b.setLoc(NameLoc::get(b.getStringAttr(module)));
  }

  Value place(Value value) {
    graph::setDecisions(value.getDefiningOp(), decisions);
    return value;
  }

  /// The current module's linear layer, which has no bias.
  Value project(Value input, int64_t features) {
    std::string name = module + ".weight";
    auto type = RankedTensorType::get({features, graph::getColumns(input)}, b.getF32Type());
    if (!symbols.lookup(name)) {
      OpBuilder detached(b.getContext());
      symbols.insert(
          graph::ParameterOp::create(detached, b.getLoc(), name, type, b.getStrArrayAttr({name})),
          entry->getParentOfType<ModuleOp>().getBody()->begin());
    }
    Value &weight = weights[name];
    if (!weight)
      weight = graph::ReadOp::create(b, type, name);
    Value zeros = graph::ZerosOp::create(b, RankedTensorType::get(features, b.getF32Type()));
    return place(graph::LinearOp::create(b, graph::withColumns(input.getType(), features), input,
                                         weight, zeros));
  }

  /// A module that is called twice gets a different mask each time.
  Value dropOut(Value input, FloatAttr rate) {
    uint64_t hash = llvm::xxh3_64bits(module) + uses[module]++;
    Value key = arith::ConstantIntOp::create(b, static_cast<int32_t>(hash), 32);
    return place(
        graph::DropoutOp::create(b, input, getRngKeys(graph::getRows(input.getType())), key, rate));
  }

  static std::string getRngKeysPort(graph::RowsAttr rows) {
    if (rows.getFixed())
      return "shared_rng_keys";
    if (rows.getName() == "positions" || rows.getName() == "tokens")
      return "rng_keys";
    return rows.getName() == "sequences" ? "sequence_rng_keys"
                                         : "space_rng_keys." + rows.getName().str();
  }

  Value getRngKeys(graph::RowsAttr rows) {
    std::string port = getRngKeysPort(rows);
    auto start = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), entry.getBody());
    for (graph::InputOp input : entry.getOps<graph::InputOp>()) {
      if (input.getPort() == port) {
        input->moveBefore(entry.getBody(), entry.getBody()->begin());
        return input;
      }
    }
    return graph::InputOp::create(start, graph::getRowsType(rows, {}, b.getI32Type()), port);
  }

  graph::EntryOp entry;
  SymbolTable &symbols;
  ImplicitLocOpBuilder b;
  bool hasDropout;
  std::string module;
  graph::DecisionsAttr decisions;
  /// Differentiation needs a single read of each parameter.
  llvm::StringMap<Value> weights;
  llvm::StringMap<int> uses;
};

struct ApplyLora : impl::ApplyLoraBase<ApplyLora> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    graph::EntryOp trained = graph::EntryOp::findDifferentiated(getOperation());
    for (graph::EntryOp entry : getOperation().getOps<graph::EntryOp>()) {
      AdapterBuilder builder(entry, symbols, /*hasDropout=*/entry == trained);
      for (graph::LinearOp linear : llvm::to_vector(entry.getOps<graph::LinearOp>()))
        if (Attribute lora = linear->removeAttr(graph::LoraAttr::attributeName))
          builder.adapt(linear, cast<graph::LoraAttr>(lora));
    }
  }
};

} // namespace
} // namespace kiln
