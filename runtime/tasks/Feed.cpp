// Lays sequences out as rows: back to back, or padded on the right to the longest.
#include "runtime/tasks/Feed.h"

#include "runtime/base/Error.h"
#include "runtime/device/Stream.h"

#include <numeric>

namespace kiln {

std::vector<int32_t> defaultPositions(const pef::ModelT &model, std::span<const int32_t> ids) {
  std::vector<int32_t> positions;
  positions.reserve(ids.size());
  for (int32_t last = model.uncounted_id; int32_t id : ids)
    positions.push_back(id >= 0 && id == model.uncounted_id ? id : ++last);
  return positions;
}

Feed::Feed(const pef::ProgramT &program, std::string entryName)
    : model(*program.model), entry(std::move(entryName)), layout(SignalLayout::of(model)) {
  bounds.padded = !pef::findNamed(program.spaces, "tokens");
  const auto *entryPoint = pef::findNamed(program.entry_points, entry);
  const auto *sequences = pef::findNamed(program.spaces, "sequences");
  const auto *rows = pef::findNamed(program.spaces, rowSpace());
  if (!entryPoint || !sequences || !rows || sequences->bound == 0 ||
      rows->bound < model.max_seq_length)
    throw badInput("the artifact has no entry point '{}' for sequences of tokens; compile it again",
                   entry);
  bounds.sequences = layout && layout->kind() != SignalLayout::Patches ? 1 : sequences->bound;
  bounds.rows = rows->bound;
  hasTypes = pef::findNamed(entryPoint->inputs, "token_type_ids") != nullptr;
  hasRowList = pef::findNamed(entryPoint->inputs, "labelled_rows") != nullptr;
}

const SignalLayout &Feed::requireSignals() const {
  if (!layout)
    throw badInput(
        "the artifact's model reads text, which does not suit its task; compile it again");
  return *layout;
}

static void checkIndices(std::span<const int32_t> indices, uint32_t limit, const char *name) {
  for (int32_t index : indices)
    if (static_cast<uint32_t>(index) >= limit)
      throw badInput("{} holds {}, but the model knows only 0 to {}", name, index,
                     static_cast<int64_t>(limit) - 1);
}

void Feed::check(const Sequence &sequence) const {
  if (sequence.ids.empty() || sequence.ids.size() > model.max_seq_length)
    throw badInput("the sequence has {} tokens, but the artifact takes 1 to {}",
                   sequence.ids.size(), model.max_seq_length);
  checkIndices(sequence.ids, model.vocabulary_size, "input_ids");
  checkIndices(sequence.positions, model.positions, "position_ids");
  if (hasTypes)
    checkIndices(sequence.types, model.token_types, "token_type_ids");
}

std::vector<size_t> Feed::write(const MicroBatch &batch, Stream &stream) const {
  size_t count = batch.sequences.size();
  std::vector<size_t> firstRows = {0};
  for (const Sequence *sequence : batch.sequences)
    firstRows.push_back(firstRows.back() + (bounds.padded ? batch.longest : sequence->ids.size()));
  stream.setRows("sequences", count);
  stream.setRows(rowSpace(), firstRows.back());
  if (layout)
    layout->write(batch.sequences, entry, stream);

  auto fill = [&](std::string_view name, auto writeTokens) {
    std::span<int32_t> port = stream.input<int32_t>(entry, name);
    std::ranges::fill(port, 0);
    for (size_t i = 0; i < count && !port.empty(); ++i)
      writeTokens(*batch.sequences[i], port.subspan(firstRows[i], batch.sequences[i]->ids.size()));
  };
  fill("input_ids",
       [](auto &sequence, auto rows) { std::ranges::copy(sequence.ids, rows.begin()); });
  fill("token_type_ids",
       [](auto &sequence, auto rows) { std::ranges::copy(sequence.types, rows.begin()); });
  fill("position_ids", [&](auto &sequence, auto rows) {
    std::ranges::copy(sequence.positions.empty() ? defaultPositions(model, sequence.ids)
                                                 : sequence.positions,
                      rows.begin());
  });
  fill("columns", [](auto &sequence, auto rows) {
    std::iota(rows.begin(), rows.end(), 0);
    std::ranges::copy(sequence.columns, rows.begin());
  });
  fill("attention_mask", [](auto &, auto rows) { std::ranges::fill(rows, 1); });

  std::span<int32_t> owners = stream.input<int32_t>(entry, "sequence_ids");
  for (size_t i = 0; i < count && !owners.empty(); ++i)
    std::ranges::fill(owners.subspan(firstRows[i], firstRows[i + 1] - firstRows[i]), i);
  std::span<int32_t> spans = stream.input<int32_t>(entry, "sequence_spans");
  for (size_t i = 0; i < spans.size(); ++i)
    spans[i] = firstRows[i / 2 + i % 2];
  firstRows.pop_back();

  std::vector<int32_t> wanted;
  for (size_t i = 0; i < count; ++i)
    for (int32_t token : batch.sequences[i]->wanted)
      wanted.push_back(static_cast<int32_t>(firstRows[i]) + token);
  listRows(wanted, stream);
  return firstRows;
}

void Feed::listRows(std::span<const int32_t> rows, Stream &stream) const {
  if (!hasRowList)
    return;
  stream.setRows("labelled", std::ssize(rows));
  std::span<int32_t> port = stream.input<int32_t>(entry, "labelled_rows");
  std::copy_n(rows.begin(), std::min(rows.size(), port.size()), port.begin());
}

} // namespace kiln
