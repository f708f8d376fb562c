// Writes sequences into whichever input ports an entry point has.
#pragma once

#include "runtime/pef/Program.h"
#include "runtime/tasks/Sequence.h"

#include <span>
#include <string>

namespace kiln {

class Stream;

class Feed {
public:
  /// `program` must outlive the feed.
  Feed(const pef::ProgramT &program, std::string entry);

  const BatchLimits &limits() const { return bounds; }
  bool readsTokenTypes() const { return hasTypes; }

  /// Throws for a sequence that the program cannot take. Generated code checks no index, so every
  /// sequence must pass here first.
  void check(const Sequence &sequence) const;

  /// Sets the stream's row counts and inputs, and returns the first row of each sequence.
  std::vector<size_t> write(const MicroBatch &batch, Stream &stream) const;

private:
  const char *rowSpace() const { return bounds.padded ? "positions" : "tokens"; }

  const pef::ModelT &model;
  std::string entry;
  BatchLimits bounds{};
  bool hasTypes;
};

} // namespace kiln
