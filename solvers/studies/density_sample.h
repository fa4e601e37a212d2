#pragma once

#include "solvers/problem/density_view.h"

namespace rhoflow {

/// A density at one time, on a Gauss rule over its own cells that integrates the square of its
/// leading error exactly.
struct DensitySample {
  double time = 0;
  Columns points = {};
  std::vector<double> weights = {};
  std::vector<double> values = {};

  static DensitySample of(double time, const DensityView &view);
};

/// The L2, L1 and maximum norms, in the order of `density_norm_names`.
using DensityNorms = std::array<double, 3>;

/// The norms of the difference between the sample and other values at its points.
DensityNorms distance_between(const DensitySample &sample, const std::vector<double> &others);

} // namespace rhoflow
