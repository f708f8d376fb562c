// Lays sequences out as rows: back to back, or padded on the right to the longest.
#include "runtime/engine/Feed.h"

#include "runtime/base/Error.h"
#include "runtime/device/Stream.h"
#include "runtime/engine/SequenceSpaces.h"

#include <numeric>

namespace kiln {

using pef::InputSize, pef::PortRole;

std::vector<int32_t> defaultPositions(const pef::ModelT &model, std::span<const int32_t> ids) {
  std::vector<int32_t> positions;
  positions.reserve(ids.size());
  auto first = static_cast<int32_t>(model.first_position);
  for (int32_t next = first; int32_t id : ids)
    positions.push_back(id >= 0 && id == model.uncounted_id ? first - 1 : next++);
  return positions;
}

Feed::Feed(const pef::ProgramT &program, pef::EntryRole entry)
    : program(program), model(*program.model), entry(entry),
      point(pef::findRole(program.entry_points, entry)), layout(SignalLayout::of(model)) {
  bounds.padded = pef::isPadded(program);
  auto boundOf = [&](std::optional<size_t> space) {
    return space ? program.spaces[*space]->bound : 0;
  };
  bounds.sequences = boundOf(pef::findSpace(program, InputSize::Sequences));
  bounds.rows = boundOf(pef::findTokenSpace(program));
  if (program.batch_tokens > 0)
    bounds.preferredRows = program.batch_tokens;
  if (model.signature)
    limitBySequenceSpaces(program, bounds);
  if (!point || bounds.sequences == 0 || bounds.rows < std::max(model.max_seq_length, 1U))
    throw badInput("the artifact has no entry point '{}' for sequences of tokens; compile it again",
                   pef::nameOf(entry));
  if (const pef::PortT *port = pef::findRole(point->inputs, PortRole::None))
    throw badInput(
        "the artifact's input '{}' has no role, so it cannot be computed from a sequence",
        port->name);
  if (layout && layout->kind() != pef::SignalKind::Image)
    bounds.sequences = 1;
  hasTypes = pef::findRole(point->inputs, PortRole::TokenTypeIds) != nullptr;
  hasRowList = pef::findRole(point->inputs, PortRole::LabelledRows) != nullptr;
  countPort = pef::findRole(point->inputs, PortRole::RowCount);
}

const SignalLayout &Feed::requireSignals() const {
  if (!layout)
    throw badInput(
        "the artifact's model reads text, which does not match its task; compile it again");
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
  if (size_t shortest = shortestSequence(program); sequence.ids.size() < shortest)
    throw badInput("a sequence of length {} is too short: the model needs at least {}",
                   sequence.ids.size(), shortest);
  if (pef::isBareModule(model))
    return;
  checkExportedLength(sequence.ids.size());
  if (!layout)
    checkIndices(sequence.ids, model.vocabulary_size, "input_ids");
  checkIndices(sequence.positions, model.positions, "position_ids");
  const std::vector<int32_t> &columns = sequence.columns;
  if (model.has_window && !columns.empty() &&
      columns.back() - columns.front() >= std::ssize(columns))
    throw badInput(
        "attention_mask has zeros between a row's ones, which would change what lies in "
        "this model's sliding window or convolution. Pad rows only at their start or their end");
  if (hasTypes)
    checkIndices(sequence.types, model.token_types, "token_type_ids");
}

void Feed::checkExportedLength(size_t length) const {
  if (model.signature && pef::excludesLength(*model.signature, static_cast<int64_t>(length)))
    throw badInput("the program that PyTorch exported does not hold for the length {}; export the "
                   "model with an example of that length",
                   length);
}

void Feed::writeOperands(const MicroBatch &batch, Stream &stream) const {
  for (const auto &port : point->inputs) {
    if (port->role != PortRole::ModuleInput)
      continue;
    std::span<float> values = stream.input<float>(*port);
    size_t count = 0;
    for (const Sequence *sequence : batch.sequences)
      count += sequence->operands.at(port->operand).size();
    if (count != values.size())
      throw badInput("the artifact's port '{}' does not match its signature; compile it again",
                     port->name);
    for (auto next = values.begin(); const Sequence *sequence : batch.sequences)
      next = std::ranges::copy(sequence->operands[port->operand], next).out;
  }
}

std::vector<size_t> Feed::write(const MicroBatch &batch, Stream &stream,
                                std::span<const uint64_t> rngKeys) const {
  size_t count = batch.sequences.size();
  std::vector<size_t> firstRows = {0};
  for (const Sequence *sequence : batch.sequences)
    firstRows.push_back(firstRows.back() + (bounds.padded ? batch.longest : sequence->ids.size()));
  stream.setSize(InputSize::Sequences, static_cast<int64_t>(count));
  stream.setSize(InputSize::Tokens, static_cast<int64_t>(batch.tokens));
  stream.setSize(InputSize::PaddedTokens, static_cast<int64_t>(count * batch.longest));
  if (model.signature) {
    writeSequenceSpaces(program, *point, batch, rngKeys, stream);
    writeOperands(batch, stream);
  }
  if (layout)
    layout->write(batch.sequences, entry, stream);
  if (countPort)
    std::ranges::fill(stream.input<int32_t>(entry, PortRole::RowCount),
                      stream.rows()[countPort->counted_space]);

  auto fill = [&](PortRole role, auto writeTokens) {
    std::span<int32_t> port = stream.input<int32_t>(entry, role);
    if (!port.empty() && port.size() < firstRows.back())
      throw badInput("the artifact's port '{}' has no row for each token; compile it again",
                     pef::nameOf(role));
    std::ranges::fill(port, 0);
    for (size_t i = 0; i < count && !port.empty(); ++i)
      writeTokens(*batch.sequences[i], port.subspan(firstRows[i], batch.sequences[i]->ids.size()));
  };
  fill(PortRole::InputIds,
       [](auto &sequence, auto rows) { std::ranges::copy(sequence.ids, rows.begin()); });
  fill(PortRole::TokenTypeIds,
       [](auto &sequence, auto rows) { std::ranges::copy(sequence.types, rows.begin()); });
  fill(PortRole::PositionIds, [&](auto &sequence, auto rows) {
    std::ranges::copy(sequence.positions.empty() ? defaultPositions(model, sequence.ids)
                                                 : sequence.positions,
                      rows.begin());
  });
  fill(PortRole::Columns, [](auto &sequence, auto rows) {
    std::iota(rows.begin(), rows.end(), 0);
    std::ranges::copy(sequence.columns, rows.begin());
  });
  fill(PortRole::AttentionMask, [](auto &, auto rows) { std::ranges::fill(rows, 1); });
  fill(PortRole::KeyMask, [](auto &sequence, auto rows) {
    std::ranges::fill(rows.first(rows.size() - sequence.unattended), 1);
  });
  // Padding repeats the last token's column, so that the columns of a sequence never decrease.
  std::span<int32_t> columns = stream.input<int32_t>(entry, PortRole::Columns);
  for (size_t i = 0; i < count && !columns.empty(); ++i) {
    size_t end = firstRows[i] + batch.sequences[i]->ids.size();
    std::ranges::fill(columns.subspan(end, firstRows[i + 1] - end), columns[end - 1]);
  }

  std::span<int32_t> owners = stream.input<int32_t>(entry, PortRole::SequenceIds);
  for (size_t i = 0; i < count && !owners.empty(); ++i)
    std::ranges::fill(owners.subspan(firstRows[i], firstRows[i + 1] - firstRows[i]), i);
  std::span<int32_t> spans = stream.input<int32_t>(entry, PortRole::SequenceSpans);
  for (size_t i = 0; i < spans.size(); ++i)
    spans[i] = firstRows[i / 2 + i % 2];
  std::span<int32_t> pooled = stream.input<int32_t>(entry, PortRole::PooledSpans);
  for (size_t i = 0; i < count && 2 * i + 1 < pooled.size(); ++i) {
    pooled[2 * i] = firstRows[i] + batch.sequences[i]->unpooled;
    pooled[2 * i + 1] = firstRows[i + 1];
  }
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
  stream.setSize(InputSize::LabelledTokens, std::ssize(rows));
  std::span<int32_t> port = stream.input<int32_t>(entry, PortRole::LabelledRows);
  std::copy_n(rows.begin(), std::min(rows.size(), port.size()), port.begin());
}

} // namespace kiln
