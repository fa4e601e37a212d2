#pragma once

#include "solvers/fokker_planck/solution.h"
#include "solvers/problem/results.h"

#include <set>

namespace rhoflow::conforming {

/// Quantities, with their times, that have no finite value.
using Omissions = std::set<std::pair<std::string, double>>;

/// The tolerance that the solver aims at.
Tolerance aim_of(const Model &model);

/// Solutions on one mesh, whose degrees rise in equal steps.
struct DegreeSequence {
  const Solution *rough; ///< If there is one, it shows the rate of convergence.
  const Solution &coarse;
  const Solution &fine;

  /// The share of the fine solution's error indicator that lies in cells where it falls like a
  /// power of the degree, as at a singularity, and not exponentially.
  double singular_share() const;
  /// Whether the difference of the two may be only a small part of the error.
  bool may_converge_slowly() const;
  /// The factor by which an error of this order in the degree falls from coarse to fine.
  double gain_at(double order) const;
};

/// The order in the degree at the end of a window in a wall, where the solution goes as r^(1/2).
inline constexpr double corner_order = 2;

/// The differences between the solutions, as errors of the one that is reported.
struct Comparison {
  Results results;
  double worst = 0; ///< The largest error, in units of the error aimed at.
  std::string worst_name;
  /// The largest difference, in the same units. No rate of convergence makes the error less.
  double worst_difference = 0;
};

/// Without a rough solution, one that may converge slowly is taken to converge at the least order.
Comparison compare(const DegreeSequence &solutions, const Omissions &omitted);

} // namespace rhoflow::conforming
