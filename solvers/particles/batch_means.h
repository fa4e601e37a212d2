#pragma once

#include <span>

namespace rhoflow {

/// The mean of independent, equally distributed values.
struct BatchMean {
  explicit BatchMean(std::span<const double> values);

  /// The standard error, widened where a few rare events make up the mean, so that five times it
  /// is exceeded about as seldom as for a normal law.
  double cautious_error() const;

  double mean = 0;
  double standard_error = 0;
  double skewness = 0; ///< Of the mean: about 1/sqrt(k) if k rare events make it up.
};

} // namespace rhoflow
