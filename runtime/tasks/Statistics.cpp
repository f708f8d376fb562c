// Correlations, as SciPy defines them.
#include "runtime/tasks/Statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace kiln {

double pearsonCorrelation(std::span<const double> x, std::span<const double> y) {
  auto meanOf = [](std::span<const double> values) {
    return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  };
  double meanX = meanOf(x), meanY = meanOf(y), xx = 0, yy = 0, xy = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    xx += (x[i] - meanX) * (x[i] - meanX);
    yy += (y[i] - meanY) * (y[i] - meanY);
    xy += (x[i] - meanX) * (y[i] - meanY);
  }
  return xx > 0 && yy > 0 ? xy / std::sqrt(xx * yy) : 0;
}

static std::vector<double> meanRanks(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end()), ranks;
  std::ranges::sort(sorted);
  ranks.reserve(values.size());
  for (double value : values) {
    auto equals = std::ranges::equal_range(sorted, value);
    ranks.push_back(static_cast<double>(equals.begin() - sorted.begin()) +
                    static_cast<double>(equals.size()) / 2);
  }
  return ranks;
}

double spearmanCorrelation(std::span<const double> x, std::span<const double> y) {
  return pearsonCorrelation(meanRanks(x), meanRanks(y));
}

} // namespace kiln
