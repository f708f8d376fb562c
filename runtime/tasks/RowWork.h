// One row's way from its fields to its answer, in steps that any thread may take.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/tasks/Task.h"

namespace kiln {

/// Whether every thread may work on a row like this at once. A long text or a recording is prepared
/// by one at a time, because it may take any amount of memory.
bool isLightRow(const Json &row, InputKind kind);

struct RowWork {
  Json fields;
  /// Names the row in warnings.
  std::string where;
  /// Why the row is bad, or empty.
  std::string error;
  /// Whether the answer is `values`, and not `members`.
  bool wantsValues = false;

  Request request;
  size_t tokens = 0;
  bool isTruncated = false;

  std::vector<float> values;
  /// The members of a JSON object.
  std::string members;

  /// Consumes `fields`, and returns the row's sequences. A bad row has none, and gets an `error`.
  std::vector<Sequence> prepare(Task &task);
  void answer(Outputs outputs);
};

} // namespace kiln
