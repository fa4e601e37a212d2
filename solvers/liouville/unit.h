#pragma once

#include "solvers/numerics/dense.h"
#include "solvers/problem/mean_field.h"

namespace rhoflow {

/// The unit phi(x, y), tabulated with a row for each y and a column for each x.
class Unit {
public:
  explicit Unit(const MeanFieldProblem &problem);

  Matrix values(const PointsView &y, const PointsView &x) const;
  /// The values, then the derivative along each axis of y.
  std::vector<Matrix> values_and_gradient(const PointsView &y, const PointsView &x) const;

  /// The work, in additions, for one value and then one gradient.
  double cost() const { return value.cost() + value_and_gradient.cost(); }

  bool is_smooth = true;

private:
  Unit(const Formula &formula, unsigned n_parameters);

  Evaluator value;
  Evaluator value_and_gradient;
};

} // namespace rhoflow
