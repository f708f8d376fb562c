// Writes decision reports as remarks, and reads them back.
#include "passes/DecisionReport.h"

#include "dialects/graph/Annotations.h"

#include "mlir/IR/Remarks.h"

using namespace mlir;

namespace kiln {
namespace {

using remark::detail::Remark;

constexpr StringLiteral decisionCategory = "decision", valueKey = "Value", reasonKey = "Reason";

void emitReport(decltype(remark::passed) start, Operation *op, StringRef key, StringRef value,
                StringRef reason) {
  auto report = start(op->getLoc(), remark::RemarkOpts::name(key).category(decisionCategory));
  if (!value.empty())
    report << Remark::Arg(valueKey, value);
  if (!reason.empty())
    report << Remark::Arg(reasonKey, reason);
}

class ReportCollector : public remark::detail::MLIRRemarkStreamerBase {
public:
  explicit ReportCollector(std::vector<DecisionReport> &reports) : reports(reports) {}

  void streamOptimizationRemark(const Remark &remark) override {
    DecisionReport report{.key = remark.getRemarkName().str()};
    if (remark.getRemarkType() == llvm::remarks::Type::Missed)
      report.outcome = DecisionReport::Outcome::Declined;
    else if (remark.getRemarkType() == llvm::remarks::Type::Failure)
      report.outcome = DecisionReport::Outcome::Rejected;
    for (const Remark::Arg &argument : remark.getArgs()) {
      if (argument.key == valueKey)
        report.value = argument.val;
      else if (argument.key == reasonKey)
        report.reason = argument.val;
    }
    // A fused op belongs to several modules.
    for (StringRef path : graph::getModulePaths(remark.getLocation()))
      reports.emplace_back(report).path = path;
  }

private:
  std::vector<DecisionReport> &reports;
};

} // namespace

void reportApplied(Operation *op, StringRef key, StringRef value, StringRef reason) {
  emitReport(remark::passed, op, key, value, reason);
}

void reportDeclined(Operation *op, StringRef key, StringRef value, StringRef reason) {
  emitReport(remark::missed, op, key, value, reason);
}

LogicalResult reportRejected(Operation *op, StringRef key, StringRef reason) {
  emitReport(remark::failed, op, key, /*value=*/"", reason);
  return op->emitError(reason);
}

LogicalResult collectDecisionReports(MLIRContext &context, std::vector<DecisionReport> &reports) {
  std::string filter = decisionCategory.str();
  return remark::enableOptimizationRemarks(context, std::make_unique<ReportCollector>(reports),
                                           std::make_unique<remark::RemarkEmittingPolicyAll>(),
                                           {.passed = filter, .missed = filter, .failed = filter});
}

} // namespace kiln
