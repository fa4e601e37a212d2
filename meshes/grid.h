#pragma once

#include "meshes/mesh.h"
#include "solvers/formula/interval.h"

namespace rhoflow {

/// A tensor-product mesh in the coordinates `axes.project(x)`.
struct Grid {
  unsigned dim = 1;
  Triad axes;
  std::array<std::vector<double>, 3> lines; ///< Increasing, along each axis.
  std::array<int, 6> walls{0, 1, 2, 3, 4, 5};

  Box box() const;
  /// Which interval of each axis a cell of `mesh()` lies in.
  std::array<unsigned, 3> place(unsigned cell) const;
  Mesh mesh() const;
};

/// A step function that says how many cells each stretch of an axis needs.
struct CellDemand {
  std::vector<double> ends;
  std::vector<double> n_cells; ///< Between consecutive ends. Need not be whole.
};

/// The demand on `range` for cells of about the given size at each place.
CellDemand demand_for_size(Interval range, const std::function<double(double)> &size);

/// Lines that include the `anchors` within the demand's range and share the demand out evenly.
/// They include the `wishes` too, in order, unless that would make a cell much too thin.
std::vector<double> place_lines(const CellDemand &demand, std::vector<double> anchors,
                                const std::vector<double> &wishes = {});

} // namespace rhoflow
