#pragma once

#include "solvers/liouville/model.h"

#include <memory>

namespace rhoflow {

/// The training data, compressed once so that a step's cost does not depend on its size.
///
/// With functions e_k that are orthonormal under mu, phi(x, y) = sum_k e_k(x) g_k(y). The modes
/// g(y) are a fixed matrix times the unit's values at some skeleton inputs. Then
///
///     residual r = integral of c g(y) rho  -  target,    U(y) = r . g(y),
///     loss = |r|^2 / 2 + what no network can fit.
struct Modes {
  Index size() const { return target.size(); }
  double loss(const Vector &residual) const { return residual.squaredNorm() / 2 + least_loss; }

  /// g, with a row for each point.
  Matrix values(const PointsView &y) const;
  /// g, then its derivative along each axis.
  std::vector<Matrix> values_and_gradient(const PointsView &y) const;

  const Unit &unit;
  std::shared_ptr<const InputRule> rule;
  Matrix skeleton = {};      ///< Inputs, by rows.
  Matrix from_skeleton = {}; ///< g(y) = from_skeleton * phi(skeleton, y)
  Vector target = {};
  double least_loss = 0;
  /// e at some rows of `rule`, with a row for each.
  std::function<Matrix(const std::vector<Index> &rows)> input_functions = {};
  /// Relative to the unit's size. It exceeds the accuracy asked for if a limit was reached.
  double error = 0;
};

/// Modes for units near the points `y`, which should come in random order, fit for a solve of
/// this accuracy.
Modes find_modes(const MeanFieldModel &model, const Matrix &y, double accuracy);

/// For smooth units: interpolation from as few inputs as there are modes.
Modes interpolated_modes(const MeanFieldModel &model, const Matrix &y, double accuracy);
/// For units with a kink, which interpolation would always overestimate: orthogonal projection,
/// whose error enters training only squared.
Modes projected_modes(const MeanFieldModel &model, const Matrix &y, double accuracy);

} // namespace rhoflow
