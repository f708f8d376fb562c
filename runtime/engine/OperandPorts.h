// Moves a micro-batch's outputs and gradients between a stream's ports and the caller's padded
// tensors. They can be hundreds of megabytes, so the work is spread over the pool.
#pragma once

#include "runtime/engine/ModuleBatch.h"

namespace kiln {

class ThreadPool;

class OperandPorts {
public:
  /// `members` are the micro-batch's sequences. With `keepsPadding`, padding that was computed
  /// counts as real. The arguments must outlive this.
  OperandPorts(const pef::OperandT &operand, const ModuleBatch &batch,
               std::span<const size_t> members, bool keepsPadding, ThreadPool &pool);

  /// Writes every element of the members in `tensor`, with zeros at padded positions.
  void readOutput(std::span<const float> port, float *tensor) const;

  /// `tensor` is null for a gradient of zero.
  void writeGradient(const float *tensor, std::span<float> port) const;

  /// Taking the port as rows of `width` elements, lists those whose gradient is not all zero.
  std::vector<int32_t> listNonzeroRows(const float *tensor, size_t width) const;

  /// Writes only such rows of the gradient.
  void writeGradientRows(const float *tensor, std::span<const int32_t> listed, size_t width,
                         std::span<float> port) const;

  void addGradient(std::span<const float> port, float *tensor) const;

private:
  struct Row {
    size_t sequence, index;
    bool isReal;
  };

  void requireSize(size_t portElements, size_t expected) const;
  template <typename Work>
  void forEach(size_t count, size_t width, const Work &work) const;

  const pef::OperandT &operand;
  OperandLayout layout;
  ThreadPool &pool;
  /// The rows of the port in order, and those of the tensor that were not computed.
  std::vector<Row> rows, cutRows;
};

} // namespace kiln
