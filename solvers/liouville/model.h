#pragma once

#include "solvers/liouville/unit.h"
#include "solvers/numerics/located_density.h"

namespace rhoflow {

/// Weighted inputs that stand for mu, with the target at each.
struct InputRule {
  Matrix inputs;
  Vector weights;
  Vector targets;
  double error = 0;    ///< Relative, in integrals of the target and the units.
  Vector scatter = {}; ///< If rows were merged: the variance of the targets in each.
};

/// A problem made ready for any scheme. Making one checks all that can be checked without
/// solving, and throws an `InputError` for what is wrong.
class MeanFieldModel {
public:
  explicit MeanFieldModel(MeanFieldProblem problem);

  /// The data, or a quadrature rule that is refined until it is good to `accuracy` for units at
  /// the points `y`, or would pass `max_points`.
  InputRule input_rule(const PointsView &y, double accuracy, Index max_points) const;
  /// Maps a rule on the unit cube to one for the initial density.
  WeightedPoints initial_points(WeightedPoints unit_rule) const;
  WeightedPoints initial_points(Index n_points) const;
  /// The outputs at `x` of the network whose units `y` have these signed weights.
  Vector outputs(const PointsView &y, const VectorView &signed_weights, const PointsView &x) const;

  /// Whether the unit, the start or an average has a kink or a jump.
  bool has_switches() const;

  MeanFieldProblem problem;
  Unit unit;
  LocatedDensity initial_density;
  std::optional<LocatedDensity> input_density; ///< None for data.
  std::vector<Formula> averages;               ///< Periodically continued.
  Matrix probes;

  Box input_box;
  double target_size = 0; ///< Its root mean square.
  /// For each variable, a change that alters the output by about its own size.
  Vector lengths;

private:
  InputRule quadrature(unsigned refinement) const;
};

} // namespace rhoflow
