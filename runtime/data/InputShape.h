// What a task wants of each row of --input.
#pragma once

#include "runtime/data/Columns.h"

namespace kiln {

enum class InputKind {
  /// `question` and `context`.
  Questions,
  /// `text`, and perhaps `text_pair`.
  Texts,
  /// `image`, a path.
  Images,
  /// `audio`, a path.
  Sounds,
};

struct InputShape {
  InputKind kind = InputKind::Questions;
  ColumnNames columns;
};

} // namespace kiln
