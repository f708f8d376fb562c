// Decides which nodes of a program must run, and how each result is used.

#pragma once

#include "compiler/import/Call.h"

namespace kiln::aten {

/// A node with its rule, which is null if Kiln lacks the op.
struct Step {
  const Node *node = nullptr;
  const Rule *rule = nullptr;
  bool isInPlace = false;
  /// Whether it works in place on memory that is later read under an earlier name.
  bool isSeenLater = false;

  /// The name of its first operand, or an empty one.
  llvm::StringRef getSelf() const;
};

class Schedule {
public:
  /// Throws if the program changes a parameter or a buffer.
  Schedule(const Program &program, ArrayRef<Output> outputs);

  /// The steps that the outputs depend on, in order.
  std::vector<Step> steps;
  /// The steps that read each value's elements. The caller, for an output, is a null step.
  llvm::StringMap<SmallVector<Step, 1>> readers;
  /// For a view or the result of an op that works in place, the value whose memory it may share.
  llvm::StringMap<std::string> owners;
};

} // namespace kiln::aten
