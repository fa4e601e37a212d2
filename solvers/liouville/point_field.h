#pragma once

#include "solvers/liouville/modes.h"
#include "solvers/numerics/spline_grid.h"
#include "solvers/numerics/team.h"

#include <memory>

namespace rhoflow {

/// Couples points of phase space to the field U = r . g(y).
///
/// U lives in a spline space over the region that the points visit, so a point costs the same
/// however many modes there are. Points outside it evaluate the unit itself, and so do all points
/// where that is cheaper. Both directions use the same modes, so the flow is an exact gradient
/// flow.
class PointField {
public:
  /// `visited` samples the region in random order; `n_points` will be coupled at a time.
  PointField(const MeanFieldModel &model, std::shared_ptr<const Modes> modes, const Matrix &visited,
             double accuracy, Index n_points);

  /// The residual of the network whose units are the weighted points of all ranks of `team`.
  Vector residual(const PointsView &points, const VectorView &weights,
                  const Team &team = Team::alone()) const;
  /// v = -grad (c U) at the points.
  void velocity(const Vector &residual, const PointsView &points, Eigen::Ref<Matrix> result) const;

  /// The modelled work of one residual and one velocity, in nanoseconds of one core.
  double cost(Index n_points) const;
  std::string description() const;
  bool has_splines() const { return grid.has_value(); }

  std::shared_ptr<const Modes> modes;
  double accuracy;

private:
  void direct_gather(const Vector &residual, const PointsView &y, Eigen::Ref<Matrix> result) const;

  const MeanFieldModel &model;
  std::optional<SplineGrid> grid;
  Matrix mode_coefficients; ///< A column of spline coefficients for each mode.
};

} // namespace rhoflow
