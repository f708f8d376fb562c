// Calls the entry points of a model that decodes token by token, and manages its key-value caches.
#pragma once

#include "runtime/engine/Sequence.h"
#include "runtime/pef/Program.h"

#include <memory>

namespace kiln {

class DeviceMesh;
class LoadedModel;

bool hasDecoder(const pef::ProgramT &program);

/// The first cache of this kind. Throws if the program has none.
const pef::CacheT &requireCache(const pef::ProgramT &program, pef::CacheKind kind);

/// Copies rows of a decoder's self-attention caches between the device and the host.
class SelfAttentionCaches {
public:
  /// One token's keys and values, for all layers and all tensor ranks. Branches with a common
  /// prefix share their rows.
  using Row = std::shared_ptr<const std::vector<float>>;

  /// `mesh` must outlive this.
  explicit SelfAttentionCaches(DeviceMesh &mesh);

  Row read(size_t index) const;
  /// Overwrites the first rows of the caches. A null row stands for zeros.
  void write(std::span<const Row> rows);

private:
  struct Cache {
    int rank;
    size_t buffer;
    /// This cache's range within a Row.
    size_t offset, width;
  };

  DeviceMesh &mesh;
  std::vector<Cache> caches;
  size_t rowWidth = 0;
};

/// Decodes a batch of inputs, each in one slot of the device's caches. A device supports only one
/// Decoder at a time.
class Decoder {
public:
  /// `model` must outlive the decoder.
  explicit Decoder(LoadedModel &model);

  size_t slots() const { return maxSlots; }
  /// The maximum number of tokens in a slot.
  size_t positions() const { return maxTokens; }

  /// Discards the previous batch, encodes the inputs (at most one for each slot), and returns the
  /// encoder's hidden states.
  std::vector<std::vector<float>> start(std::vector<Sequence> inputs);

  /// Appends zero or more new tokens to each slot, and returns each slot's next-token logits.
  std::vector<std::vector<float>> extend(std::span<const std::vector<int32_t>> tokens);

  /// One of several token sequences that attend to the same slot's input, such as a beam. Its keys
  /// and values are kept on the host, so there may be more branches than slots. Copy it to fork it.
  struct Branch {
    size_t slot;
    std::vector<SelfAttentionCaches::Row> rows;
  };

  struct Continuation {
    Branch &branch;
    int32_t token;
    /// Receives the next-token logits.
    std::vector<float> &logits;
  };

  /// A branch that holds the slot's tokens so far.
  Branch branchOf(size_t slot) const;

  /// Appends a token to each branch. That overwrites the slots' own tokens, so `extend` and
  /// `branchOf` need a new `start` afterwards.
  void extendBranches(std::span<const Continuation> continuations);

private:
  struct Step {
    size_t slot;
    /// The row of the self-attention caches at which the sequence starts.
    size_t firstRow;
    int32_t token, position;
  };

  void fillCaches(size_t slot, std::span<const float> states);
  /// Throws unless `token` can be appended to a sequence of `length` tokens.
  void checkStep(size_t length, int32_t token) const;
  /// Returns the logits of all steps, concatenated.
  std::span<const float> call(std::span<const Step> steps);

  LoadedModel &model;
  SelfAttentionCaches caches;
  size_t frames, maxTokens, maxSlots, maxSteps;
  std::vector<size_t> lengths;
};

} // namespace kiln
