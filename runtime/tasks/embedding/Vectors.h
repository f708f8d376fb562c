// Embeddings as the rows of a matrix.
#pragma once

#include <Eigen/Core>

namespace kiln {

using Vectors = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Each row's norm, bounded from below as in `torch.nn.functional.normalize`.
inline Eigen::VectorXf findNorms(const Vectors &vectors) {
  return vectors.rowwise().norm().cwiseMax(1e-12F);
}

} // namespace kiln
