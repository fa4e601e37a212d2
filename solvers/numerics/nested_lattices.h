#pragma once

#include "solvers/numerics/lattice.h"
#include "solvers/numerics/spline_grid.h"

namespace rhoflow {

/// Some functions on the unit square, sampled to find where they jump.
class JumpMap {
public:
  static constexpr Index n_cells = 192;
  /// Where `samples` is to be taken.
  static Matrix sample_points();

  /// `samples` has a column for each function. The functions are periodic, and of similar size.
  explicit JumpMap(Matrix samples);

  /// Whether the roughest places are jumps on the scale of the samples, rather than slopes.
  bool has_jumps() const;
  /// Spline coefficients of a function that is 1 near jumps above `share` of the large ones, is 0
  /// far from them, and is smooth on the scale `spacing`.
  Vector cutoff(double spacing, double share) const;

private:
  /// The largest second difference at each sample, over this many samples.
  Matrix roughness(Index stride) const;

  Matrix samples;
};

/// An unbiased rule for functions with jumps along known curves. A partition of unity hands the
/// strips around the curves to finer and finer lattices, and the rest to a coarse one. So it is as
/// accurate as its finest lattice, with a fraction of the points.
class NestedLattices {
public:
  /// Without `jumps`, this is one lattice of `n_finest` points.
  NestedLattices(Index n_finest, unsigned dimension, const JumpMap *jumps);

  /// Points of the unit cube, with weights that sum to about 1. Replicas count from 0.
  WeightedPoints points(std::size_t replica) const;

private:
  std::vector<Lattice> lattices; ///< Coarsest first.
  std::vector<Vector> cutoffs;   ///< The share that each lattice passes on to the next.
};

} // namespace rhoflow
