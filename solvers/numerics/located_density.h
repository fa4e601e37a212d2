#pragma once

#include "solvers/numerics/lattice.h"
#include "solvers/numerics/line_law.h"

namespace rhoflow {

/// A density formula with its box and its marginal laws, from which to build quadrature rules.
class LocatedDensity {
public:
  /// The box leaves out a share `tail` of the mass, and of the integral of each of `integrands`.
  /// Throws a `FormulaError` if the formula is no density, or if such an integral diverges.
  LocatedDensity(const Formula &formula, const Box &domain, double tail,
                 const std::vector<Formula> &integrands, bool bounded_is_periodic = false);

  const Box &box() const { return hull; }
  const LineLaw &marginal(unsigned axis) const { return marginals[axis]; }
  unsigned dimension() const { return hull.size(); }

  /// The formula's values, not normalised. Throws a `FormulaError` at one that is no density's.
  Vector values(const PointsView &points) const;

  /// Maps a rule on the unit cube to a rule for this density, with weights that sum to 1.
  /// The points follow the square roots of the marginals: the weights then vanish towards the
  /// cube's faces, which makes any smooth integrand periodic.
  WeightedPoints rule(WeightedPoints unit_rule) const;

private:
  Evaluator evaluator;
  Box hull;
  std::vector<LineLaw> marginals;
  std::vector<LineLaw> proposals;
  std::vector<bool> joins_up; ///< Whether the marginal continues smoothly around its ends.
};

} // namespace rhoflow
