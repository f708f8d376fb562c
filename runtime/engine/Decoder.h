// Calls the entry points of a model that decodes token by token, and manages its key-value caches.
#pragma once

#include "runtime/engine/Job.h"
#include "runtime/pef/Program.h"

#include <memory>

namespace kiln {

class DeviceMesh;
class LoadedModel;

bool hasDecoder(const pef::ProgramT &program);

/// The first cache of this kind. Throws if the program has none.
const pef::CacheT &requireCache(const pef::ProgramT &program, pef::CacheKind kind);

/// Copies rows of a decoder's self-attention caches between the device and the host.
class TokenCaches {
public:
  /// One token's keys and values, in all layers and on all tensor ranks. Branches that start alike
  /// share their rows.
  using Row = std::shared_ptr<const std::vector<float>>;

  /// `mesh` must outlive this.
  explicit TokenCaches(DeviceMesh &mesh);

  Row read(size_t index) const;
  /// Overwrites the first rows of the caches. A null row stands for zeros.
  void write(std::span<const Row> rows);

private:
  struct Cache {
    int rank;
    size_t buffer;
    /// Its part of a Row.
    size_t offset, width;
  };

  DeviceMesh &mesh;
  std::vector<Cache> caches;
  size_t rowWidth = 0;
};

/// A batch of inputs, each in a slot of the device's caches. A device serves one at a time.
class Decoder {
public:
  /// `model` must outlive the decoder.
  explicit Decoder(LoadedModel &model);

  size_t slots() const { return maxSlots; }
  /// The tokens that a slot can hold.
  size_t positions() const { return maxTokens; }

  /// Forgets the batch before. Encodes the inputs, one for each slot at most, and returns the
  /// encoder's states.
  std::vector<std::vector<float>> start(std::vector<Sequence> inputs);

  /// Appends each slot's new tokens, of which it may have none, and returns for each the logits of
  /// what follows its last.
  std::vector<std::vector<float>> extend(std::span<const std::vector<int32_t>> tokens);

  /// One of several sequences of tokens that attend to one slot's input, as beams do. The host
  /// holds its keys and values, so there may be more branches than slots. Copy it to fork it.
  struct Branch {
    size_t slot;
    std::vector<TokenCaches::Row> rows;
  };

  struct Continuation {
    Branch &branch;
    int32_t token;
    /// Receives the logits of what follows the token.
    std::vector<float> &logits;
  };

  /// The slot's tokens so far.
  Branch branchOf(size_t slot) const;

  /// Appends a token to each branch. That overwrites the slots' own tokens, so `extend` and
  /// `branchOf` need a new `start` afterwards.
  void extendBranches(std::span<const Continuation> continuations);

private:
  struct Step {
    size_t slot;
    /// The row of the tokens' caches at which its sequence starts.
    size_t firstRow;
    int32_t token, position;
  };

  void fillCaches(size_t slot, std::span<const float> states);
  /// Throws unless a sequence of `length` tokens can take this one.
  void checkStep(size_t length, int32_t token) const;
  /// The logits of each step in turn.
  std::span<const float> call(std::span<const Step> steps);

  LoadedModel &model;
  TokenCaches caches;
  size_t frames, maxTokens, maxSlots, maxSteps;
  std::vector<size_t> lengths;
};

} // namespace kiln
