#pragma once

#include "solvers/numerics/dense.h"

namespace rhoflow {

/// Cubic B-spline elements on a uniform grid over one or two axes. They are twice continuously
/// differentiable, so a high-order time step does not notice a point passing from cell to cell.
class SplineGrid {
public:
  struct Axis {
    Interval range;
    Index n_cells;
    bool periodic;

    double spacing() const { return range.width() / n_cells; }
  };

  explicit SplineGrid(std::vector<Axis> axes) : axes(std::move(axes)) {}

  Index size() const;
  /// The points at which `coefficients` needs a function's values. Some lie outside the grid.
  Matrix sample_points() const;
  /// The coefficients of a spline that is within O(h^4) of the function, and O(h^6) on average.
  Vector coefficients(const VectorView &samples) const;

  // Both of these pass over the points that lie outside the grid, and list them in `strays`.

  /// The sum over the points of weight times each basis function.
  Vector deposit(const PointsView &y, const VectorView &weights, std::vector<Index> &strays) const;
  /// Writes the spline's gradient to the first columns of `result`, and its value to the last.
  void gather(const Vector &coefficients, const PointsView &y, Eigen::Ref<Matrix> result,
              std::vector<Index> &strays) const;

  std::vector<Axis> axes;
};

} // namespace rhoflow
