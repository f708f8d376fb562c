// Compiles a few ops as the encoder of a model, with the real passes and back ends.
//
//   kiln-compile-case --list
//   kiln-compile-case CASE.mlir SUBJECT FACTOR <flags of `kiln compile`>
//
// The first form prints each op of the graph dialect with the interfaces that it implements. In the
// second, the case has one entry point, whose output becomes the hidden state. Its ops that state
// no location become the module SUBJECT. With tensor parallelism, each op of that module is sharded
// along its factor with the index FACTOR, and all other ops are replicated.
#include "compiler/pipeline/Compile.h"
#include "dialects/graph/Annotations.h"
#include "runtime/base/Error.h"
#include "tools/flags/CompileFlags.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;
using namespace kiln;

namespace {

struct Case {
  std::string path, subject;
  size_t factor;

  bool isSubject(Operation *op) const {
    return llvm::is_contained(graph::getModulePaths(op->getLoc()), subject);
  }
};

void listOps() {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<graph::GraphDialect>();
  for (RegisteredOperationName op : context.getRegisteredOperations())
    if (op.getDialectNamespace() == graph::GraphDialect::getDialectNamespace())
      fmt::print("{}{}{}{}\n", op.stripDialect().str(),
                 op.hasInterface<graph::Differentiable>() ? " Differentiable" : "",
                 op.hasInterface<graph::Composite>() ? " Composite" : "",
                 op.hasInterface<graph::Shardable>() ? " Shardable" : "");
}

/// Replaces what propagation has chosen, which could never reach some factors. Prints how many
/// factors each op under test has, and how many of them the ranks divide. Only those are counted.
void chooseFactors(ModuleOp module, const Case &given) {
  int64_t ranks = graph::getMesh(module).getTensor();
  module.walk([&](graph::Shardable op) {
    graph::setChosenFactor(op, std::nullopt);
    if (!given.isSubject(op))
      return;
    SmallVector<graph::Factor> factors = op.getFactors();
    size_t usable = 0;
    for (auto [index, factor] : llvm::enumerate(factors))
      if ((factor.mayPad || factor.count % ranks == 0) && usable++ == given.factor)
        graph::setChosenFactor(op, index);
    fmt::print("factors of {}: {} of {}\n", op->getName().stripDialect().str(), usable,
               factors.size());
  });
}

void chooseFactorsBeforePartition(MLIRContext *context, const Case &given) {
  context->registerActionHandler([&](function_ref<void()> run, const tracing::Action &action) {
    const auto *execution = dyn_cast<PassExecutionAction>(&action);
    if (execution && execution->getPass().getArgument() == "partition")
      chooseFactors(cast<ModuleOp>(execution->getOp()), given);
    run();
  });
}

/// Gives the case's row spaces the bounds that they have in this compile.
void setBounds(ModuleOp module, GraphBuilder &b) {
  AttrTypeReplacer replacer;
  for (Value port : {b.getTokenInput("input_ids"), b.getSpans()})
    replacer.addReplacement([own = graph::getRows(port.getType())](graph::RowsAttr rows) {
      return rows.getName() == own.getName() ? std::optional<Attribute>(own) : std::nullopt;
    });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/false, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

OpKind getKind(Operation *op) {
  if (isa<graph::GatherOp>(op))
    return OpKind::Embedding;
  return isa<graph::LinearOp>(op) ? OpKind::Linear : OpKind::Attention;
}

/// Copies the case's ops into the current entry point, and returns its output.
Value splice(const Case &given, const Module &base) {
  GraphBuilder &b = base.builder();
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(given.path, b.getContext());
  if (!module)
    throw badInput("'{}' is not valid IR", given.path);
  setBounds(*module, b);
  chooseFactorsBeforePartition(b.getContext(), given);

  IRMapping values;
  for (Operation &op : *graph::EntryOp::find(*module, graph::EntryRole::None).getBody()) {
    if (auto output = dyn_cast<graph::OutputOp>(op))
      return values.lookup(output.getValue());
    if (auto input = dyn_cast<graph::InputOp>(op))
      values.map(input.getResult(), b.getInput(input.getPort(), input.getType()));
    else if (auto read = dyn_cast<graph::ReadOp>(op))
      values.map(read.getResult(), base.parameter(read.getGlobal(), read.getType().getShape().vec(),
                                                  pef::Initializer::Normal));
    else if (isa<graph::DropoutOp>(op) && !b.isDropoutOn())
      values.map(op.getResult(0), values.lookup(op.getOperand(0)));
    else if (Operation *copy = b.clone(op, values); isa<FileLineColLoc>(op.getLoc())) {
      copy->setLoc(NameLoc::get(b.getStringAttr(given.subject)));
      b.place(copy, {given.subject, getKind(copy)});
    }
  }
  throw badInput("'{}' has no output", given.path);
}

} // namespace

int main(int argc, char **argv) {
  return runReportingErrors([&] {
    std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments == std::vector<std::string>{"--list"}) {
      listOps();
      return ExitStatus::Success;
    }
    Case given;
    if (arguments.size() < 3 || StringRef(arguments[2]).getAsInteger(10, given.factor))
      throw badInput(
          "give --list, or a case, a location, a factor's index and the compile's flags");
    given.path = arguments[0];
    given.subject = arguments[1];

    CommandLine line(Command::Compile, {arguments.begin() + 3, arguments.end()});
    CompileSettings settings = resolveSettings(compileOptionsFrom(line));
    settings.defineBackbone = [&](Config config) {
      Backbone backbone = defineBackbone(std::move(config));
      backbone.encoder.encode = [&](const Module &base) { return splice(given, base); };
      return backbone;
    };
    compile(std::move(settings));
    return ExitStatus::Success;
  });
}
