#pragma once

#include "solvers/particles/density_sampler.h"
#include "solvers/problem/sampling.h"

namespace rhoflow {

/// Where chains begin. It refers to `target`.
class StartingPoints {
public:
  /// A density formula is split into independent factors, each in at most three variables.
  /// Throws an `InputError` if that fails, or if it is no density.
  StartingPoints(const TypedPotential &target, double temperature);

  /// Stored by coordinate: `points[axis * n + i]`.
  std::vector<double> draw(RandomStream random, std::size_t n) const;

  /// Along a variable without two walls, if neither a point nor a density is given.
  const double spread;

private:
  struct Factor {
    std::vector<unsigned> variables;
    DensitySampler sampler;
  };

  const TypedPotential &target;
  std::vector<Factor> factors;
};

/// Throws an `InputError` if exp(-potential / temperature) plainly cannot be normalised, if the
/// potential is undefined near the start, or if it jumps and `ula` is to be used, which would not
/// feel that.
void require_samplable(const SamplingProblem &problem, const TypedPotential &target,
                       const StartingPoints &start);

} // namespace rhoflow
