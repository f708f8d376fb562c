// The statistics behind the metrics of several tasks. An undefined statistic is reported as zero.
#pragma once

#include <span>

namespace kiln {

double pearsonCorrelation(std::span<const double> x, std::span<const double> y);

/// Tied values get the mean of their ranks.
double spearmanCorrelation(std::span<const double> x, std::span<const double> y);

/// Counts predicted positives, actual positives and true positives (`both`).
struct ConfusionCounts {
  double predicted = 0, actual = 0, both = 0;

  void add(bool isPredicted, bool isActual) {
    predicted += isPredicted;
    actual += isActual;
    both += isPredicted && isActual;
  }
  double precision() const { return both > 0 ? both / predicted : 0; }
  double recall() const { return both > 0 ? both / actual : 0; }
  double f1() const { return both > 0 ? 2 * both / (predicted + actual) : 0; }
};

} // namespace kiln
