#pragma once

#include "solvers/numerics/lattice.h"
#include "solvers/numerics/line_law.h"

namespace rhoflow {

/// A density formula with its box and its marginal laws, from which to build quadrature rules.
class LocatedDensity {
public:
  /// A function whose mean the results need.
  struct Moment {
    std::string name;
    Formula formula;
  };

  /// The box leaves out a share `tail` of the mass, and of the integral of each of `moments`.
  /// Throws a `FormulaError` if the formula is no density, or if such an integral diverges.
  LocatedDensity(const Formula &formula, const Box &domain, double tail,
                 const std::vector<Moment> &moments, bool bounded_is_periodic = false);

  const Box &box() const { return hull; }
  const LineLaw &marginal(unsigned axis) const { return marginals[axis]; }
  unsigned dimension() const { return hull.size(); }
  /// Whether it has a kink, a jump, or a layer that is narrow beside its own spread.
  bool has_features() const { return is_rough; }

  /// The formula's values, not normalised. Throws a `FormulaError` at one that is no density's.
  Vector values(const PointsView &points) const;

  /// Maps a rule on the unit cube to a rule for this density, with weights that sum to 1.
  /// The points follow the square roots of the marginals: the weights then vanish towards the
  /// cube's faces, which makes any smooth integrand periodic.
  /// Half of them crowd towards narrow features, if there are any. The rule's estimate of the
  /// formula's integral goes to `mass`.
  WeightedPoints rule(WeightedPoints unit_rule, double *mass = nullptr) const;

private:
  Evaluator evaluator;
  Box hull;
  bool is_rough = false;
  std::vector<LineLaw> marginals;
  std::vector<LineLaw> proposals;
  std::vector<bool> joins_up; ///< Whether the marginal continues smoothly around its ends.
};

Box bounding_box(const PointsView &points);

/// The mean distance from the mean, along each axis.
Vector mean_deviations(const WeightedPoints &sample);

} // namespace rhoflow
