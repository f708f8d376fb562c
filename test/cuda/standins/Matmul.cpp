// A naive matmul with fp32 accumulation.
#include "test/cuda/standins/Matmul.h"

#include "test/cuda/interpreter/Types.h"

namespace kiln::standin {

void Matmul::check(int capability) const {
  require((operation.transposeA ? a.columns : a.rows) == d.rows &&
              (operation.transposeB ? b.rows : b.columns) == d.columns &&
              (operation.transposeB ? b.columns : b.rows) == depth(),
          "the shapes of the matrices disagree");
  require(a.type == b.type && (d.type == a.type || d.type == CUDA_R_32F),
          "the types of the matrices do not go together");
  bool roundsToTf32 = operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  require(!roundsToTf32 || a.type == CUDA_R_32F, "tf32 is for fp32 matrices");
  require(capability >= 80 || (a.type != CUDA_R_16BF && !roundsToTf32),
          "sm_{} has neither bf16 nor tf32", capability);
}

/// Converts a matrix, or its transpose, to contiguous fp32.
static std::vector<float> widened(ptx::GlobalMemory &memory, uint64_t address,
                                  const MatrixLayout &layout, bool transposes = false) {
  const std::byte *bytes = memory.at(address, layout.bytes());
  std::vector<float> values(layout.rows * layout.columns);
  for (uint64_t column = 0; column < layout.columns; ++column) {
    for (uint64_t row = 0; row < layout.rows; ++row) {
      uint64_t from = column * layout.leading + row;
      auto narrow = [&] { return reinterpret_cast<const uint16_t *>(bytes)[from]; };
      values[transposes ? row * layout.columns + column : column * layout.rows + row] =
          layout.type == CUDA_R_32F   ? reinterpret_cast<const float *>(bytes)[from]
          : layout.type == CUDA_R_16F ? ptx::Half::widen(narrow())
                                      : ptx::BFloat::widen(narrow());
    }
  }
  return values;
}

static void roundToTf32(std::vector<float> &values) {
  for (float &value : values)
    value = ptx::Tf32::widen(ptx::Tf32::narrow(value));
}

/// The library's GELU is the tanh approximation, with the constants of its manual.
static float activate(const Operation &operation, float x) {
  if (operation.has(CUBLASLT_EPILOGUE_GELU))
    return 0.5F * x * (1 + std::tanh(0.7978845608F * (x + 0.044715F * x * x * x)));
  return operation.has(CUBLASLT_EPILOGUE_RELU) ? std::max(x, 0.0F) : x;
}

void Matmul::compute(ptx::GlobalMemory &memory, std::array<uint64_t, 4> addresses, float alpha,
                     float beta) const {
  std::vector<float> left = widened(memory, addresses[0], a, operation.transposeA),
                     right = widened(memory, addresses[1], b, operation.transposeB), addend, bias;
  if (operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32) {
    roundToTf32(left);
    roundToTf32(right);
  }
  if (beta != 0)
    addend = widened(memory, addresses[2], d);
  if (operation.has(CUBLASLT_EPILOGUE_BIAS))
    bias = widened(memory, operation.bias, {d.type, d.rows, 1, d.rows});

  std::byte *result = memory.at(addresses[3], d.bytes());
  std::vector<float> accumulators;
  for (uint64_t column = 0, rows = d.rows, terms = depth(); column < d.columns; ++column) {
    accumulators.assign(rows, 0);
    for (uint64_t k = 0; k < terms; ++k) {
      float factor = right[column * terms + k];
      for (uint64_t row = 0; row < rows; ++row)
        accumulators[row] = std::fma(left[k * rows + row], factor, accumulators[row]);
    }
    for (uint64_t row = 0; row < rows; ++row) {
      float value = alpha * accumulators[row] +
                    (addend.empty() ? 0 : beta * addend[column * rows + row]) +
                    (bias.empty() ? 0 : bias[row]);
      value = activate(operation, value);
      uint64_t to = column * d.leading + row;
      if (d.type == CUDA_R_32F)
        reinterpret_cast<float *>(result)[to] = value;
      else
        reinterpret_cast<uint16_t *>(result)[to] =
            d.type == CUDA_R_16F ? ptx::Half::narrow(value) : ptx::BFloat::narrow(value);
    }
  }
}

} // namespace kiln::standin
