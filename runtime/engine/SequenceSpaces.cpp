// Follows each row space's SequenceRows formula.
#include "runtime/engine/SequenceSpaces.h"

#include "runtime/base/Error.h"
#include "runtime/base/SplitMix.h"
#include "runtime/device/Stream.h"

namespace kiln {

void limitBySequenceSpaces(const pef::ProgramT &program, BatchLimits &limits) {
  const pef::ModelT &model = *program.model;
  size_t sequences = limits.sequences > 0 ? limits.sequences : SIZE_MAX;
  if (limits.rows > 0)
    sequences = std::min(sequences, limits.rows);
  for (const auto &space : program.spaces) {
    if (!space->per_sequence)
      continue;
    // Every sequence has at least `multiplier` rows, and exactly as many without a divisor.
    sequences = std::min<size_t>(sequences, space->bound / space->per_sequence->multiplier());
    if (space->per_sequence->divisor() > 0)
      limits.spaces.push_back({*space->per_sequence, space->bound});
  }
  bool isUnbatched = pef::isBareModule(model) && !hasAxis(*model.signature, pef::AxisKind::Batch);
  limits.sequences = isUnbatched || sequences == SIZE_MAX ? 1 : sequences;
  if (limits.rows == 0)
    limits.rows = limits.sequences * model.max_seq_length;
}

size_t shortestSequence(const pef::ProgramT &program) {
  int64_t shortest = 1;
  for (const auto &space : program.spaces)
    if (const pef::SequenceRows *rows = space->per_sequence.get(); rows && rows->divisor() > 0)
      shortest = std::max(shortest, int64_t{rows->divisor()} - rows->offset());
  return shortest;
}

/// The first row of each sequence, and then the count of rows.
static std::vector<int64_t> listFirstRows(const pef::SequenceRows &rows, const MicroBatch &batch) {
  std::vector<int64_t> firstRows = {0};
  for (const Sequence *sequence : batch.sequences)
    firstRows.push_back(firstRows.back() + pef::evaluate(rows, std::ssize(sequence->ids)));
  return firstRows;
}

static void fillSpacePort(const pef::PortT &port, std::span<const int64_t> firstRows,
                          std::span<const uint64_t> rngKeys, std::span<int32_t> values) {
  size_t count = firstRows.size() - 1;
  bool holdsSpans = port.role == pef::PortRole::SpaceSpans;
  if (values.size() != (holdsSpans ? 2 * count : static_cast<size_t>(firstRows.back())))
    throw badInput("the artifact's port '{}' does not match its row space; compile it again",
                   port.name);
  for (size_t i = 0; i < count; ++i) {
    if (holdsSpans) {
      std::ranges::copy(firstRows.subspan(i, 2), &values[2 * i]);
      continue;
    }
    std::span<int32_t> rows = values.subspan(firstRows[i], firstRows[i + 1] - firstRows[i]);
    uint64_t key = splitMix(rngKeys.empty() ? 0 : rngKeys[i], UINT32_MAX - port.counted_space);
    for (size_t row = 0; row < rows.size(); ++row)
      rows[row] =
          static_cast<int32_t>(port.role == pef::PortRole::SpaceSequenceIds ? i
                               : port.role == pef::PortRole::SpacePositions ? row
                                                                            : splitMix(key, row));
  }
}

void writeSequenceSpaces(const pef::ProgramT &program, const pef::EntryPointT &entry,
                         const MicroBatch &batch, std::span<const uint64_t> rngKeys,
                         Stream &stream) {
  for (size_t space = 0; space < program.spaces.size(); ++space)
    if (const pef::SequenceRows *rows = program.spaces[space]->per_sequence.get())
      stream.setRows(space, listFirstRows(*rows, batch).back());
  for (const auto &port : entry.inputs)
    if (pef::describesSpace(port->role))
      fillSpacePort(*port,
                    listFirstRows(*findSequenceRows(*program.spaces[port->counted_space]), batch),
                    rngKeys, stream.input<int32_t>(*port));
}

} // namespace kiln
