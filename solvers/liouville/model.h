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
  /// The part of `error` that a limit on the rule's size left, so that no finer solve shows it.
  double unresolved = 0;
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
  WeightedPoints initial_points(WeightedPoints unit_rule, double *formula_mass = nullptr) const;
  WeightedPoints initial_points(Index n_points) const;
  /// The outputs at `x` of the network whose units `y` have these signed weights.
  Vector outputs(const PointsView &y, const VectorView &signed_weights, const PointsView &x) const;

  /// The weight decay along each axis.
  Vector decay_rates() const;
  /// Whether the unit, the start or an average has a kink or a jump, or the start has a layer.
  bool has_switches() const;

  MeanFieldProblem problem;
  Unit unit;
  std::optional<LocatedDensity> input_density; ///< None for data.
  LocatedDensity initial_density;
  std::vector<Formula> averages; ///< Periodically continued.
  Matrix probes;

  Box input_box;
  double target_size = 0; ///< Its root mean square.
  /// For each variable, a change that alters the output by about its own size.
  Vector lengths;
  /// What the analysis of the formulas could not settle. No result is then vouched for.
  std::optional<std::string> doubt;

private:
  struct RoughInputs;
  /// Finds out whether plain rules would do for the inputs.
  void examine_inputs(const Box &unit_box);
  InputRule quadrature(unsigned refinement, double accuracy, Index max_points) const;
  double missed_of_units(const InputRule &rule, const Matrix &y, double accuracy) const;

  std::shared_ptr<const RoughInputs> rough_inputs; ///< Null for data.
};

} // namespace rhoflow
