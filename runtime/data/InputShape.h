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

inline std::optional<Medium> mediumOf(InputKind kind) {
  if (kind == InputKind::Images || kind == InputKind::Sounds)
    return kind == InputKind::Images ? Medium::Image : Medium::Sound;
  return std::nullopt;
}

struct InputShape {
  InputKind kind = InputKind::Questions;
  ColumnNames columns;
};

} // namespace kiln
