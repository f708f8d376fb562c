// Turns diagnostics into errors for the user, and dumps IR.
#include "compiler/pipeline/Session.h"

#include "dialects/graph/Annotations.h"
#include "dialects/plan/Plan.h"
#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"

using namespace mlir;

namespace kiln {

Session::Session()
    : context(MLIRContext::Threading::DISABLED), handler(&context, [this](Diagnostic &diagnostic) {
        if (diagnostic.getSeverity() != DiagnosticSeverity::Error || !firstError.empty())
          return;
        SmallVector<StringRef> paths = graph::getModulePaths(diagnostic.getLocation());
        firstError = (paths.empty() ? "" : paths[0].str() + ": ") + diagnostic.str();
      }) {
  context.loadDialect<plan::PlanDialect>();
  check(collectDecisionReports(context, reports));
}

void Session::check(LogicalResult result) const {
  // A user's mistake is caught before the passes run, or arrives as a decision report.
  if (failed(result))
    throw kiln::failure("a fault in the compiler, which --dump-ir helps to report: {}", firstError);
}

void Session::dump(ModuleOp module, StringRef stage) {
  if (!dumpDirectory)
    return;
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, OpPrintingFlags().enableDebugInfo());
  dump(text, stage.str() + ".mlir");
}

void Session::dump(std::string_view text, std::string_view fileName) {
  if (dumpDirectory)
    writeFile(*dumpDirectory / fmt::format("{:02}-{}", dumps++, fileName), text);
}

} // namespace kiln
