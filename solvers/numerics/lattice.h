#pragma once

#include "solvers/numerics/dense.h"

namespace rhoflow {

/// The quasi-random points frac(i * generator / n + shift) of the unit cube. They integrate
/// smooth periodic functions at high order, and functions with jumps as well as Sobol points do.
class Lattice {
public:
  Lattice(Index n_points, unsigned dimension);

  /// The points under a random shift, which makes the rule unbiased. They are ordered along the
  /// last axis.
  Matrix points(std::uint64_t shift_seed) const;

private:
  Index n_points;
  std::vector<Index> generator;
};

} // namespace rhoflow
