// Reads the named, padded tensors of a call to an imported model that has no task.
#pragma once

#include "runtime/engine/Feed.h"
#include "runtime/engine/OperandLayout.h"

namespace kiln {

class TensorSet;

/// A checked copy of the inputs, as one sequence for each row of the batch.
class ModuleBatch {
public:
  /// `program` must outlive the batch. `source` names the inputs in errors.
  ModuleBatch(const TensorSet &inputs, const std::string &source, const pef::ProgramT &program,
              const Feed &feed);

  /// Throws if the batch is longer than a run's --max_seq_length.
  void checkLengthFlag(int64_t maxLength, const std::string &source) const;

  /// Whether a row of an output that was computed for this sequence is at a padded position.
  bool isPadding(const OperandLayout &output, size_t sequence, size_t row) const {
    return !isReal.empty() && output.hasTokenRows() && !isReal[sequence * size.length + row];
  }

  pef::BatchSize size;
  /// A sequence has no tokens if there is nothing to compute for it.
  std::vector<Sequence> sequences;

private:
  void readMask(const TensorSet &inputs, const pef::SignatureT &signature);

  /// For each position of each sequence. Empty if all are real.
  std::vector<bool> isReal;
};

/// The number of elements in an input or an output. Throws if it is impossibly large.
size_t countElements(const pef::OperandT &operand, pef::BatchSize size);

/// A sequence of real tokens with valid inputs, for timing or comparing programs. `randomBelow`
/// draws an integer from 0 to one less than its argument.
Sequence makeRandomOperands(const pef::SignatureT &signature, size_t length,
                            const std::function<int32_t(uint64_t)> &randomBelow);

} // namespace kiln
