#pragma once

#include "solvers/liouville/survey.h"
#include "solvers/problem/frame.h"

namespace rhoflow {

/// The uniform grid on which phase space is pictured at one frame time.
class PictureGrid {
public:
  /// All frames share their box, except along an axis where one would fill only a sliver of it.
  static std::vector<PictureGrid> for_frames(const Survey &survey);

  Matrix points() const;
  /// The trapezoidal rule.
  Vector weights() const;
  /// Spreads each point's weight over the nearest nodes with a quadratic B-spline, and returns the
  /// density. It is not negative if the weights are not.
  Vector deposit(const PointsView &points, const VectorView &weights) const;

  UniformGrid grid;
  std::vector<bool> periodic;
};

} // namespace rhoflow
