// Chooses answer spans as the question-answering pipeline of `transformers` 4.57 does.
#pragma once

#include "runtime/tasks/qa/SpanChoice.h"

namespace kiln {

/// Chooses spans as the question-answering pipeline of `transformers` 4.57 does. A span's
/// probability is that of its start times that of its end, within its window. Spans whose texts
/// differ only in case are merged, and their probabilities summed. The result has no logits and no
/// null odds.
SpanChoice choosePipelineSpans(std::span<const Window> windows, Outputs logits,
                               std::string_view context, const AnswerOptions &options,
                               bool alignToWords);

} // namespace kiln
