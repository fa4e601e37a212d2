#pragma once

#include "solvers/problem/common.h"

#include <variant>

namespace rhoflow {

/// Equally spaced points that include the corners of `box`. The first axis runs fastest.
struct UniformGrid {
  Box box;
  std::vector<unsigned> n_points;
};

/// Lines, quadrilaterals or hexahedra. Each has (degree + 1)^dimension consecutive points, equally
/// spaced on the reference cell with the first axis running fastest.
struct LagrangeCells {
  Columns points;
  unsigned degree = 1;
};

struct PointCloud {
  Columns points;
};

struct Field {
  std::string name;
  Columns components; ///< One for a scalar, else one for each axis; a value for each point.
};

/// Fields at one time, for ParaView.
struct Frame {
  double time = 0; ///< Infinite for the stationary state.
  std::variant<UniformGrid, LagrangeCells, PointCloud> geometry;
  std::vector<Field> fields = {};
};

} // namespace rhoflow
