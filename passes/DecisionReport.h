// How a pass reports what became of a decision. A report is an MLIR optimization remark in the
// category "decision", so `kiln-opt --remarks-filter=decision` prints it. The driver records the
// reports in the artifact, where `kiln inspect --explain` finds them.
//
// `key` and `value` are spelt as in a decision file, such as "attention" and "unfused". A `reason`
// completes the sentence "... because".
#pragma once

#include "mlir/IR/Operation.h"

#include <string>
#include <vector>

namespace kiln {

/// Reports the value that took effect. With a `reason`, the pass chose that value itself, because
/// the request left it open or does not apply to this op. Without one, it is the requested value.
void reportApplied(mlir::Operation *op, llvm::StringRef key, llvm::StringRef value,
                   llvm::StringRef reason = "");

/// Reports that the pass could not honour the request, and used `value` instead. The driver makes
/// this an error if a decision file stated the request.
void reportDeclined(mlir::Operation *op, llvm::StringRef key, llvm::StringRef value,
                    llvm::StringRef reason);

/// Reports that the pass can neither honour the request nor go on without it. Also emits `reason`
/// as an error, and returns failure.
mlir::LogicalResult reportRejected(mlir::Operation *op, llvm::StringRef key,
                                   llvm::StringRef reason);

struct DecisionReport {
  enum class Outcome { Applied, Declined, Rejected };

  Outcome outcome = Outcome::Applied;
  /// The module that the op belongs to.
  std::string path;
  std::string key, value, reason;
};

/// Appends every later report in this context to `reports`, which must outlive the context.
mlir::LogicalResult collectDecisionReports(mlir::MLIRContext &context,
                                           std::vector<DecisionReport> &reports);

} // namespace kiln
