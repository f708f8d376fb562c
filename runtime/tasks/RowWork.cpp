// Turns a BadInput that a task throws for a row into that row's error.
#include "runtime/tasks/RowWork.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Row.h"

#include <utility>

namespace kiln {

bool isLightRow(const Json &row, InputKind kind) {
  constexpr uint64_t maxTextBytes = 16 << 10;
  std::optional<Modality> modality = modalityOf(kind);
  return modality ? modality != Modality::Audio
                  : !row.contains("candidate_labels") && textBytesOf(row) <= maxTextBytes;
}

std::vector<Sequence> RowWork::prepare(Task &task) {
  if (error.empty())
    error =
        catchBadInput([&] { request = task.prepareRow(std::exchange(fields, nullptr), where); });
  for (const Sequence &sequence : request.sequences)
    tokens += sequence.ids.size();
  isTruncated = request.isTruncated();
  return std::move(request.sequences);
}

void RowWork::answer(Outputs outputs) {
  if (wantsValues && !outputs.empty())
    values = request.valuesOf(outputs);
  else if (request.answer)
    members = request.answer(outputs);
}

} // namespace kiln
