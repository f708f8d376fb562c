// Writes sequences into whichever input ports an entry point has.
#pragma once

#include "runtime/engine/SignalLayout.h"
#include "runtime/pef/Program.h"

#include <span>

namespace kiln {

class Stream;

/// The positions that the model gives to a row of ids when the caller gives none.
std::vector<int32_t> defaultPositions(const pef::ModelT &model, std::span<const int32_t> ids);

class Feed {
public:
  /// `program` must outlive the feed.
  Feed(const pef::ProgramT &program, pef::EntryRole entry);

  pef::EntryRole entryPoint() const { return entry; }
  const BatchLimits &limits() const { return bounds; }
  bool readsTokenTypes() const { return hasTypes; }
  /// Nothing for a model of text.
  const std::optional<SignalLayout> &signals() const { return layout; }
  const SignalLayout &requireSignals() const;
  /// Whether the entry point takes a list of rows, and computes its result for those alone.
  bool listsRows() const { return hasRowList; }

  /// Throws for a sequence that the program cannot take. Generated code checks no index, so every
  /// sequence must pass here first.
  void check(const Sequence &sequence) const;

  /// Sets the stream's row counts and inputs, and returns the first row of each sequence.
  std::vector<size_t> write(const MicroBatch &batch, Stream &stream) const;

  /// Gives an entry point that `listsRows` these rows of the micro-batch.
  void listRows(std::span<const int32_t> rows, Stream &stream) const;

private:
  const pef::ModelT &model;
  pef::EntryRole entry;
  std::optional<SignalLayout> layout;
  BatchLimits bounds{};
  bool hasTypes, hasRowList;
  /// The port that holds a row count, or null.
  const pef::PortT *countPort;
};

} // namespace kiln
