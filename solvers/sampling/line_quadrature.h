#pragma once

#include "solvers/particles/gibbs_law.h"
#include "solvers/sampling/landscape.h"

namespace rhoflow {

/// Integrals under a law in one variable. Bounds on the formulas find their kinks, ramps and
/// spikes, and tails are followed until the density underflows.
class LineQuadrature {
public:
  /// Throws a `FormulaError` if the law's mass cannot be located.
  LineQuadrature(const Marginal &law, const Basin &basin);

  struct Value {
    double value;
    double error;
  };
  /// None if bounds cannot show that all of the formula's features were found.
  std::optional<Value> mean_of(const Formula &formula) const;

  struct Nodes {
    std::vector<double> x, weight;
  };
  /// A rule for the density, not normalised, whose intervals also end at `edges`.
  Nodes nodes_between(std::vector<double> edges) const;

private:
  /// Returns whether there is no other.
  bool add_features(const Formula &formula, std::vector<double> &points) const;
  Value integral_of(const Formula &formula, std::vector<double> points) const;

  GibbsLaw gibbs;
  std::vector<Interval> ranges; ///< Nested, from the basin out to beyond the mass.
  std::vector<double> breaks;   ///< Between them the density is tame.
  bool is_complete;
  Value mass;
};

} // namespace rhoflow
