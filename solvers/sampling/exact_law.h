#pragma once

#include "solvers/particles/gibbs_law.h"
#include "solvers/problem/results.h"
#include "solvers/problem/sampling.h"
#include "solvers/sampling/slices.h"

namespace rhoflow {

/// The truth that samplers are measured against: by quadrature in one dimension, and from millions
/// of exact, independent draws in two and three.
class ExactLaw {
public:
  /// Throws a `FormulaError` if the law's mass cannot be located.
  ExactLaw(const TypedPotential &target, double temperature, const Point &hint, std::uint64_t seed);
  ExactLaw(const ExactLaw &) = delete;
  ExactLaw &operator=(const ExactLaw &) = delete;

private:
  GibbsLaw gibbs;

public:
  Slices slices;
  Projections projections;
  std::vector<Estimate> averages; ///< Named exact_NAME, at time 0.

private:
  void integrate(const TypedPotential &target);
  void draw(const TypedPotential &target, std::uint64_t seed);
};

} // namespace rhoflow
