// Each loss takes its vectors and sets their gradients. No sum depends on the number of threads.
#include "runtime/tasks/embedding/Losses.h"

#include "runtime/device/ThreadPool.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/embedding/Vectors.h"

#include <cmath>

namespace kiln {
namespace {

/// The factor from a cosine to a logit, in MNRL and CoSENT.
constexpr float cosineScale = 20;

/// The cross-entropy of each anchor's positive among all of the batch's positives and negatives.
/// The scores are computed a block at a time, once for each side's gradient, so that memory is
/// linear in the batch.
double rankInBatch(const Vectors &units, Eigen::Index rows, Vectors &gradients, ThreadPool &pool) {
  constexpr size_t blockRows = 64;
  Eigen::Index count = units.rows() - rows;
  auto anchors = units.topRows(rows), candidates = units.bottomRows(count);
  float weight = cosineScale / static_cast<float>(rows);
  Eigen::RowVectorXf logTotals(rows);
  Eigen::VectorXd losses(rows);
  pool.forRanges(rows, blockRows, [&](Eigen::Index first, Eigen::Index end) {
    Vectors scores = cosineScale * anchors.middleRows(first, end - first) * candidates.transpose();
    for (Eigen::Index anchor = first; anchor < end; ++anchor) {
      auto row = scores.row(anchor - first).array();
      // A score is at most the scale, so no exponential overflows.
      double logTotal = std::log(row.exp().cast<double>().sum());
      losses[anchor] = logTotal - row[anchor];
      logTotals[anchor] = static_cast<float>(logTotal);
      row = (row - logTotals[anchor]).exp();
      row[anchor] -= 1;
    }
    gradients.middleRows(first, end - first).noalias() = weight * scores * candidates;
  });
  pool.forRanges(count, blockRows, [&](Eigen::Index first, Eigen::Index end) {
    Vectors scores = cosineScale * candidates.middleRows(first, end - first) * anchors.transpose();
    scores = (scores.rowwise() - logTotals).array().exp();
    for (Eigen::Index positive = first; positive < std::min(end, rows); ++positive)
      scores(positive - first, positive) -= 1;
    gradients.middleRows(rows + first, end - first).noalias() = weight * scores * anchors;
  });
  return losses.mean();
}

/// log(1 + the sum of exp(scale · (cosine i - cosine j)) wherever pair i has the lower score).
double orderCosines(const Eigen::VectorXd &cosines, const Eigen::VectorXd &scores,
                    Eigen::VectorXd &dCosines) {
  Eigen::VectorXd powers = (double{cosineScale} * cosines).array().exp();
  double total = 1;
  for (Eigen::Index i = 0; i < cosines.size(); ++i) {
    for (Eigen::Index j = 0; j < cosines.size(); ++j) {
      double term = scores[i] < scores[j] ? powers[i] / powers[j] : 0;
      total += term;
      dCosines[i] += term;
      dCosines[j] -= term;
    }
  }
  dCosines *= cosineScale / total;
  return std::log(total);
}

double regressCosines(const Eigen::VectorXd &cosines, const Eigen::VectorXd &scores,
                      Eigen::VectorXd &dCosines) {
  auto count = static_cast<double>(cosines.size());
  dCosines = 2 * (cosines - scores) / count;
  return (cosines - scores).squaredNorm() / count;
}

double compareCosines(pef::BatchLoss loss, const Vectors &units, std::span<const Example> batch,
                      Vectors &gradients) {
  Eigen::Index rows = std::ssize(batch);
  auto first = units.topRows(rows), second = units.bottomRows(rows);
  Eigen::VectorXd cosines = first.cwiseProduct(second).cast<double>().rowwise().sum();
  Eigen::VectorXd scores(rows), dCosines = Eigen::VectorXd::Zero(rows);
  for (Eigen::Index row = 0; row < rows; ++row)
    scores[row] = batch[row].targets.front();
  double value =
      (loss == pef::BatchLoss::Cosent ? orderCosines : regressCosines)(cosines, scores, dCosines);
  gradients.topRows(rows) = dCosines.cast<float>().asDiagonal() * second;
  gradients.bottomRows(rows) = dCosines.cast<float>().asDiagonal() * first;
  return value;
}

/// Each text of an example is compared with the same vector of the teacher.
double imitateTeacher(const Vectors &vectors, std::span<const Example> batch, Vectors &gradients) {
  for (Eigen::Index row = 0; row < vectors.rows(); ++row)
    gradients.row(row) =
        vectors.row(row) -
        Eigen::RowVectorXf::Map(batch[row % batch.size()].targets.data(), vectors.cols());
  auto count = static_cast<double>(vectors.size());
  double value = gradients.cast<double>().squaredNorm() / count;
  gradients *= static_cast<float>(2 / count);
  return value;
}

/// Replaces `vectors` with the loss's gradient.
double differentiateLoss(pef::BatchLoss loss, bool normalizes, Vectors &vectors,
                         std::span<const Example> batch, ThreadPool &pool) {
  Eigen::VectorXf inverseNorms = findNorms(vectors).cwiseInverse();
  if (normalizes)
    vectors = inverseNorms.asDiagonal() * vectors;
  Vectors gradients(vectors.rows(), vectors.cols());
  double value = loss == pef::BatchLoss::Mnrl
                     ? rankInBatch(vectors, std::ssize(batch), gradients, pool)
                 : loss == pef::BatchLoss::Mse ? imitateTeacher(vectors, batch, gradients)
                                               : compareCosines(loss, vectors, batch, gradients);
  // A change along a unit vector has no effect on it.
  for (Eigen::Index row = 0; normalizes && row < vectors.rows(); ++row) {
    float along = gradients.row(row).dot(vectors.row(row));
    gradients.row(row) = inverseNorms[row] * (gradients.row(row) - along * vectors.row(row));
  }
  vectors = std::move(gradients);
  return value;
}

} // namespace

BatchLossFunction makeEmbedderLoss(pef::BatchLoss loss, std::vector<uint32_t> matryoshkaDims) {
  return [loss, dims = std::move(matryoshkaDims)](std::span<const Example> batch,
                                                  std::span<const float> outputs,
                                                  std::span<float> gradients, ThreadPool &pool) {
    auto rows = static_cast<Eigen::Index>(batch.size() * (1 + batch.front().companions.size()));
    auto width = static_cast<uint32_t>(outputs.size() / rows);
    // Matryoshka normalizes each part, even for a loss that does not take cosines.
    bool normalizes = loss != pef::BatchLoss::Mse || !dims.empty();
    double total = 0;
    for (uint32_t columns : dims.empty() ? std::vector{width} : dims) {
      Vectors part = Vectors::Map(outputs.data(), rows, width).leftCols(columns);
      total += differentiateLoss(loss, normalizes, part, batch, pool);
      Vectors::Map(gradients.data(), rows, width).leftCols(columns) += part;
    }
    return total;
  };
}

double computeRerankerLoss(std::span<const Example> batch, std::span<const float> logits,
                           std::span<float> gradients, ThreadPool & /*pool*/) {
  constexpr float scale = 10;
  size_t rows = batch.size();
  double total = 0;
  for (size_t row = 0; row < rows; ++row) {
    std::vector<float> scores;
    for (size_t i = row; i < logits.size(); i += rows)
      scores.push_back(scale / (1 + std::exp(-logits[i])));
    total += crossEntropy(scores, /*label=*/0, /*smoothing=*/0);
    for (size_t pair = 0; float probability : softmax(scores)) {
      float dScore = scores[pair] * (1 - scores[pair] / scale);
      gradients[row + pair * rows] +=
          (probability - (pair == 0 ? 1.0F : 0.0F)) * dScore / static_cast<float>(rows);
      ++pair;
    }
  }
  return total / static_cast<double>(rows);
}

} // namespace kiln
