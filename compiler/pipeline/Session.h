// The MLIR context of one compile, and the one place where its diagnostics become errors.
#pragma once

#include "passes/DecisionReport.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Diagnostics.h"

#include <filesystem>
#include <optional>
#include <utility>

namespace kiln {

class Session {
public:
  Session();

  mlir::MLIRContext *getContext() { return &context; }

  /// Throws the first diagnostic if `result` is a failure.
  void check(mlir::LogicalResult result) const;

  /// The decision reports of the passes that have run since the last call.
  std::vector<DecisionReport> takeReports() { return std::exchange(reports, {}); }

  /// From now on `dump` writes into this directory.
  void dumpInto(std::filesystem::path directory) { dumpDirectory = std::move(directory); }
  /// Writes the IR after a stage as the next numbered file, if there is a directory for it.
  void dump(mlir::ModuleOp module, llvm::StringRef stage);
  void dump(std::string_view text, std::string_view fileName);

private:
  std::vector<DecisionReport> reports;
  mlir::MLIRContext context;
  mlir::ScopedDiagnosticHandler handler;
  std::string firstError;
  std::optional<std::filesystem::path> dumpDirectory;
  int dumps = 0;
};

} // namespace kiln
