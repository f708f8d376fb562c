// Entry points, inputs and parameters.
#include "compiler/frontend/GraphBuilder.h"

#include "dialects/graph/Annotations.h"

using namespace mlir;

namespace kiln {

GraphBuilder::GraphBuilder(MLIRContext *context, GraphOptions options, double initializerRange)
    : ImplicitLocOpBuilder(UnknownLoc::get(context), context), options(std::move(options)),
      initializerRange(initializerRange), graph{ModuleOp::create(getLoc())},
      symbols(*graph.module) {
  context->loadDialect<graph::GraphDialect>();
  if (this->options.isImported) {
    graph.interface.tokenBound = getTokenRows().getBound();
    graph.interface.sequenceBound = getSequenceRows().getBound();
  }
}

void GraphBuilder::startEntry(graph::EntryRole role) {
  setLoc(getUnknownLoc());
  setInsertionPointToEnd(graph.module->getBody());
  createBlock(&graph::EntryOp::create(*this, stringifyEntryRole(role), role).getRegion());
  values.clear();
  zeros.clear();
  uses.clear();
  dropoutIsOn = role == graph::EntryRole::Accumulate || role == graph::EntryRole::Autograd;
}

Value GraphBuilder::getInput(StringRef port, RankedTensorType type) {
  Value &input = values[port];
  if (!input)
    input = graph::InputOp::create(*this, type, port);
  return input;
}

Value GraphBuilder::getInput(StringRef port, graph::RowsAttr rows, ArrayRef<int64_t> features,
                             Type element) {
  return getInput(port, graph::getRowsType(rows, features, element ? element : getI32Type()));
}

graph::RowsAttr GraphBuilder::getTokenRows() {
  return graph::RowsAttr::get(getContext(), options.isImported ? "tokens" : "positions",
                              options.tokenBudget);
}

graph::RowsAttr GraphBuilder::getSequenceRows() {
  return graph::RowsAttr::get(getContext(), "sequences",
                              std::min(options.tokenBudget, options.maxSequences));
}

Value GraphBuilder::getTokenInput(StringRef port, Type element) {
  return getInput(port, getTokenRows(), {}, element);
}

Value GraphBuilder::getSequenceInput(StringRef port, ArrayRef<int64_t> features, Type element) {
  return getInput(port, getSequenceRows(), features, element);
}

Value GraphBuilder::getLabelledRows() {
  auto labelled = graph::RowsAttr::get(getContext(), "labelled", options.tokenBudget);
  return getInput("labelled_rows", labelled, {}, getI32Type());
}

Value GraphBuilder::getRowCount(graph::RowsAttr rows) {
  std::string &counted = graph.interface.countedSpace;
  assert(counted.empty() || rows.getName() == counted);
  counted = rows.getName();
  return getInput("row_count", RankedTensorType::get({}, getI32Type()));
}

graph::RowsAttr GraphBuilder::defineRows(StringRef name, int64_t bound, pef::RowCount count) {
  graph.interface.rowCounts[name] = count;
  return graph::RowsAttr::get(getContext(), name, bound);
}

void GraphBuilder::outputForBatchLoss(StringRef port, Value rows) {
  // The copy is never sharded, so no collective is pending when the forward pass ends.
  graph::OutputOp::create(*this, port, graph::DetachOp::create(*this, rows));
  graph::SeedOp::create(*this, rows,
                        getInput("loss_gradient", cast<RankedTensorType>(rows.getType())));
}

Value GraphBuilder::read(const pef::ParameterT &parameter, ArrayRef<int64_t> view) {
  auto type = RankedTensorType::get(view.empty() ? ArrayRef(parameter.shape) : view, getF32Type());
  if (!symbols.lookup(parameter.name)) {
    OpBuilder detached(getContext());
    auto firstEntry = *graph.module->getOps<graph::EntryOp>().begin();
    auto declaration = graph::ParameterOp::create(detached, getLoc(), parameter.name, type,
                                                  getStrArrayAttr({parameter.name}));
    declaration.setReshaped(type.getShape() != ArrayRef(parameter.shape));
    symbols.insert(declaration, firstEntry->getIterator());
    graph.interface.parameters.push_back(parameter);
  }
  Value &value = values[parameter.name];
  if (!value)
    value = graph::ReadOp::create(*this, type, parameter.name);
  return value;
}

Value GraphBuilder::getZeros(int64_t size) {
  Value &value = zeros[size];
  if (!value)
    value =
        graph::ZerosOp::create(*this, getUnknownLoc(), RankedTensorType::get(size, getF32Type()));
  return value;
}

pef::ParameterT &GraphBuilder::getParameter(StringRef name) {
  return *std::ranges::find(graph.interface.parameters, name.str(), &pef::ParameterT::name);
}

void GraphBuilder::place(Operation *op, const OpSite &site) {
  graph.outline.sites.push_back(site);
  if (options.decide)
    graph::setDecisions(op, options.decide(site));
}

Value GraphBuilder::placeOutput(Operation *op, const OpSite &site) {
  place(op, site);
  graph::setLabel(op, getStringAttr(site.path + ":" + std::string(nameOf(site.kind))));
  return op->getResult(0);
}

} // namespace kiln
