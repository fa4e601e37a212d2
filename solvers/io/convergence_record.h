#pragma once

#include "solvers/problem/results.h"

#include <cmath>

namespace rhoflow {

/// One quantity at one time, on each level of a convergence study. What is not known is NaN.
struct ErrorCurve {
  struct Entry {
    double value = std::nan("");
    double error = std::nan("");
    double estimate = std::nan(""); ///< The run's own estimate of that error.
  };

  std::string quantity;
  double time = 0;
  double reference = std::nan("");
  double round_off = 0;   ///< Smaller errors have no order.
  double uncertainty = 0; ///< Of the reference. The orders of errors near it are doubtful.
  std::vector<Entry> entries = {};
};

/// The names under which the norms of the density's error are reported.
inline const std::vector<std::string> density_norm_names{"density_L2", "density_L1", "density_max"};

struct ConvergenceRecord {
  struct Level {
    double value;
    std::uint64_t n_unknowns = 0;
    double seconds = 0;
  };

  std::string parameter; ///< What was refined, as the heading of its values.
  bool is_statistical = false;
  std::vector<Level> levels = {};
  std::vector<ErrorCurve> curves = {};

  /// Between the level and the one before; NaN if there is none.
  double order(const ErrorCurve &curve, std::size_t level) const;
  /// The slope through the last `n_levels` errors that are not doubtful, or all if they are
  /// statistical.
  double fitted_order(const ErrorCurve &curve, unsigned n_levels = 3) const;
  /// For each quantity, its largest error over the times.
  std::vector<ErrorCurve> worst_over_time() const;
};

/// Whether the error may be that of the reference, or lies on a floor that round-off sets.
bool is_doubtful(const ErrorCurve &curve, std::size_t level);

} // namespace rhoflow
