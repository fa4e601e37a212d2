#pragma once

#include "solvers/liouville/model.h"

namespace rhoflow {

/// The training data, compressed once so that a step's cost does not depend on its size.
///
/// With functions e_k that are orthonormal under mu, phi(x, y) = sum_k e_k(x) g_k(y). The modes
/// g(y) are a fixed matrix times the unit's values at a few skeleton inputs. Then
///
///     residual r = integral of c g(y) rho  -  target,    U(y) = r . g(y),
///     loss = |r|^2 / 2 + what no network can fit.
class Modes {
public:
  /// Good to `accuracy`, relative to the unit's size, for units at the points `y`, which should
  /// come in random order. If the rank or the quadrature reaches its limit, `error` is larger.
  Modes(const MeanFieldModel &model, const Matrix &y, double accuracy);

  Index size() const { return target.size(); }
  double loss(const Vector &residual) const { return residual.squaredNorm() / 2 + least_loss; }

  /// g, with a row for each point.
  Matrix values(const PointsView &y) const;
  /// g, then its derivative along each axis.
  std::vector<Matrix> values_and_gradient(const PointsView &y) const;
  /// e, with a row for each input; for data, only at the inputs of `rule`.
  Matrix input_functions(const PointsView &x) const;
  /// The mean distance from the units at `y` to their expansions, relative to their size.
  double misfit(const PointsView &y) const;

  const Unit &unit;
  InputRule rule;
  Matrix skeleton;      ///< Inputs, by rows.
  Matrix from_skeleton; ///< g(y) = from_skeleton * phi(skeleton, y)
  Vector target;
  double least_loss = 0;
  double error = 0;

private:
  /// Fits the expansion on these rows of `rule`, which get these weights.
  void fit(const Matrix &y, const std::vector<Index> &rows, const Vector &weights, double accuracy);
  void orthonormalise();
  /// The mean misfit at each input of `rule`.
  Vector misfit_by_input(const PointsView &y) const;

  Matrix pivot_units; ///< The e_k are combinations of the units at these points.
  Matrix pivot_factors;
  Matrix gram_factor;
};

} // namespace rhoflow
