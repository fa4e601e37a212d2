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
  /// The points under shift number `index` = 0, 1, ... of a sequence. Each shift is uniform, but is
  /// chosen so that the rule's largest errors differ from those under the earlier ones. Independent
  /// shifts now and then all err alike, and their scatter then hides the error of their mean.
  Matrix replica(std::uint64_t seed, std::size_t index) const;

private:
  Matrix shifted_by(const Vector &shift) const;
  /// The smoothest waves exp(2 pi i k . u) that the rule takes for constants, with a row k for
  /// each.
  Matrix aliased_waves() const;

  Index n_points;
  std::vector<Index> generator;
};

} // namespace rhoflow
