// The table of tasks.
#include "runtime/tasks/Task.h"

#include "runtime/base/Error.h"
#include "runtime/tasks/LanguageModelling.h"
#include "runtime/tasks/QuestionAnswering.h"

namespace kiln {

TaskKind findTask(std::string_view name) {
  const TaskKind kinds[] = {
      {"squad", createQuestionAnswering, {"start_logits", "end_logits"}, LabelKind::Span},
      {"squad_v2", createQuestionAnswering, {"start_logits", "end_logits"}, LabelKind::Span},
      {"fill-mask", createLanguageModelling, {"logits"}, LabelKind::Token},
      {"causal-lm", createLanguageModelling, {"logits"}, LabelKind::Token, true},
  };
  for (const TaskKind &kind : kinds)
    if (kind.name == name)
      return kind;
  throw badInput("this version of Kiln cannot run the artifact's task '{}'; use the version that "
                 "compiled it",
                 name);
}

} // namespace kiln
