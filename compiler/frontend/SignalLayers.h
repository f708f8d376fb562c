// The layers that audio models need besides those of Module. One call processes one audio clip.
#pragma once

#include "compiler/frontend/Module.h"

namespace kiln {

struct Convolution {
  int64_t channels = 0, taps = 1, stride = 1;
  /// The zero padding on each side.
  int64_t padding = 0;
  int64_t groups = 1;
  bool hasBias = true;
  /// As with PyTorch's weight_norm, the weight is stored as a direction, and a magnitude for each
  /// tap.
  bool hasWeightNorm = false;
};

/// Conv1d, whose result has the rows `rows`.
Value convolve(const Module &m, Value input, const Convolution &form, graph::RowsAttr rows);

/// GroupNorm with a group for each channel.
Value normalizeChannels(const Module &m, Value input, double epsilon);

/// Self-attention under the names that BART gave it: q_proj, k_proj, v_proj and out_proj.
Value attendWithProjections(const Module &m, Value x, int64_t heads, bool keysHaveBias = true);

/// The keys and values that an attention keeps between calls. They start as zeros.
class KeyValueCache {
public:
  /// Each input of a batch owns one slot.
  struct Shape {
    pef::CacheKind kind;
    int64_t slots, positions, width;
  };

  /// Reads the cache as it is when the current entry point is called.
  KeyValueCache(const Module &m, const Shape &shape);

  /// Fills the rows at `indices`, which must be unused.
  void store(Value indices, Value newKeys, Value newValues);

  /// Each query sees the rows that its span gives, at most `length`.
  Value attend(Value query, Value spans, int64_t heads, int64_t length) const;

private:
  Module m;
  Value keys, values;
};

} // namespace kiln
