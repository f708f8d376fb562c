// The units of a model's work: a sequence, the micro-batch of sequences that makes one call, and
// the job that holds the sequences of one input.
#pragma once

#include "runtime/pef/Signature.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace kiln {

/// Holds at least one token, and no padding.
struct Sequence {
  std::vector<int32_t> ids;
  /// Token type ids. Empty means all zeros.
  std::vector<int32_t> types;
  /// Position ids. Empty means the model's defaults for these ids.
  std::vector<int32_t> positions;
  /// The tokens' columns in the original padded row. Empty means 0, 1, 2 and so on.
  std::vector<int32_t> columns;
  /// The indices of the tokens to predict, for an entry point that predicts only some.
  std::vector<int32_t> wanted;
  /// The number of tokens at the start that a pooling leaves out, and of those at the end to which
  /// no token attends. Each needs an entry point with the port for it.
  uint32_t unpooled = 0, unattended = 0;
  /// Asks for the part UnnormalizedEmbedding in place of Embedding. See Forward::parts.
  bool wantsUnnormalized = false;
  /// Whether the text was cut to fit.
  bool isTruncated = false;
  /// The image or audio input, for a model that reads one. The ids are then zeros.
  std::vector<float> signal;
  /// For an imported model without a task, this sequence's elements of each input that has a port.
  /// The ids are then zeros.
  std::vector<std::vector<float>> operands;
};

/// The capacity of one call.
struct BatchLimits {
  size_t sequences, rows;
  /// Whether every sequence is padded to the length of the longest.
  bool padded = false;
  /// Only a single sequence takes more rows than this. So a capacity for long texts does not make
  /// the calls of short ones outgrow the caches.
  size_t preferredRows = SIZE_MAX;

  /// A row space of an imported model, whose rows depend on each sequence's length.
  struct Space {
    pef::SequenceRows rows;
    int64_t bound;
  };
  std::vector<Space> spaces;

  size_t fullCallRows() const { return std::min(rows, preferredRows); }
};

struct MicroBatch {
  std::vector<const Sequence *> sequences;
  size_t tokens = 0, longest = 0;

  bool hasRoomFor(const Sequence &next, const BatchLimits &limits) const {
    size_t count = sequences.size() + 1, length = next.ids.size();
    size_t rows = limits.padded ? count * std::max(longest, length) : tokens + length;
    return count <= limits.sequences &&
           rows <= (count == 1 ? limits.rows : limits.fullCallRows()) &&
           std::ranges::all_of(limits.spaces, [&](auto &space) { return hasRoomFor(next, space); });
  }

  bool hasRoomFor(const Sequence &next, const BatchLimits::Space &space) const {
    // Rounding only once overestimates the rows, and is enough until the space is nearly full.
    auto joined = static_cast<int64_t>(tokens + next.ids.size()) +
                  std::ssize(sequences) * space.rows.offset();
    if (pef::evaluate(space.rows, joined) <= space.bound)
      return true;
    int64_t rows = pef::evaluate(space.rows, std::ssize(next.ids));
    for (const Sequence *sequence : sequences)
      rows += pef::evaluate(space.rows, std::ssize(sequence->ids));
    return rows <= space.bound;
  }

  void add(const Sequence &next) {
    sequences.push_back(&next);
    tokens += next.ids.size();
    longest = std::max(longest, next.ids.size());
  }
};

/// The model's output for each sequence of a job, row by row.
using Outputs = std::span<const std::vector<float>>;

/// The model's work for one input.
struct Job {
  /// May be empty, for a job that only keeps its place in the output order.
  std::vector<Sequence> sequences;
  /// Called on one thread at a time, and in job order unless the job is urgent.
  std::function<void(Outputs)> finish;
  /// If it is set and becomes true, nobody needs the result any more.
  const std::atomic<bool> *isCancelled = nullptr;
  /// These two are optional, and hold the work that many threads may do at once for different jobs,
  /// such as tokenizing and formatting. `prepare` supplies `sequences`, and `digest` precedes
  /// `finish`. An urgent job has neither, and nor has a job for audio.
  std::function<std::vector<Sequence>()> prepare;
  std::function<void(Outputs)> digest;
};

/// Returns the next job. With `wait`, an empty result means the end of the input. Without it, an
/// empty result means that no job is ready yet. It is never called concurrently with a job's
/// `finish`, and never with `wait` while a job is unfinished.
using JobSource = std::function<std::optional<Job>(bool wait)>;

/// Short jobs that pass those of a JobSource, even those that are running.
struct UrgentJobs {
  /// Whether to ask `next`. Any thread may call it, and does so after every launch.
  std::function<bool()> mayHaveOne;
  /// Never waits. It is not called concurrently with the JobSource or with a job's `finish`.
  std::function<std::optional<Job>()> next;
};

} // namespace kiln
