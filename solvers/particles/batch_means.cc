#include "solvers/particles/batch_means.h"

#include <cmath>
#include <numeric>

namespace rhoflow {

BatchMean::BatchMean(std::span<const double> values)
    : mean(std::reduce(values.begin(), values.end()) / values.size()) {
  double squares = 0;
  for (const double value : values)
    squares += (value - mean) * (value - mean);
  standard_error = std::sqrt(squares / (values.size() * (values.size() - 1.0)));
  if (squares > 0)
    for (const double value : values)
      skewness += std::pow((value - mean) / std::sqrt(squares), 3);
}

double BatchMean::cautious_error() const {
  return standard_error * (1 + 2.5 * std::abs(skewness));
}

} // namespace rhoflow
