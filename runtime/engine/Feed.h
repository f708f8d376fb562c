// Writes sequences into whichever input ports an entry point has.
#pragma once

#include "runtime/engine/SignalLayout.h"
#include "runtime/pef/Program.h"

#include <span>

namespace kiln {

class Stream;

/// The position ids that the model uses when the caller passes none.
std::vector<int32_t> defaultPositions(const pef::ModelT &model, std::span<const int32_t> ids);

class Feed {
public:
  /// `program` must outlive the feed.
  Feed(const pef::ProgramT &program, pef::EntryRole entry);

  pef::EntryRole entryPoint() const { return entry; }
  const BatchLimits &limits() const { return bounds; }
  bool readsTokenTypes() const { return hasTypes; }
  bool readsPositions() const {
    return pef::findRole(point->inputs, pef::PortRole::PositionIds) != nullptr;
  }
  /// Empty for a text model.
  const std::optional<SignalLayout> &signals() const { return layout; }
  const SignalLayout &requireSignals() const;
  /// Whether the entry point takes a list of row indices and computes outputs only for those rows.
  bool listsRows() const { return hasRowList; }

  /// Throws for a sequence that the program cannot take. Generated code does no bounds checks, so
  /// every sequence must pass this first.
  void check(const Sequence &sequence) const;

  /// Throws if the model was imported from a program that does not hold for this padded length.
  void checkExportedLength(size_t length) const;

  /// Sets the stream's row counts and inputs, and returns the first row of each sequence. `rngKeys`
  /// has each sequence's key for the dropout of an imported model.
  std::vector<size_t> write(const MicroBatch &batch, Stream &stream,
                            std::span<const uint64_t> rngKeys = {}) const;

  /// Writes the list of row indices, if the entry point `listsRows`.
  void listRows(std::span<const int32_t> rows, Stream &stream) const;

private:
  void writeOperands(const MicroBatch &batch, Stream &stream) const;

  const pef::ProgramT &program;
  const pef::ModelT &model;
  pef::EntryRole entry;
  const pef::EntryPointT *point;
  std::optional<SignalLayout> layout;
  BatchLimits bounds{};
  bool hasTypes, hasRowList;
  /// The port that holds a row count, or null.
  const pef::PortT *countPort;
};

} // namespace kiln
