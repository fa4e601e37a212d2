#pragma once

#include "meshes/mesh.h"
#include "solvers/formula/interval.h"

namespace rhoflow {

/// Splits groups of cells in two, along a plane that cuts few faces.
class Bisector {
public:
  explicit Bisector(const Mesh &mesh);

  /// Reorders the cells, and returns how many form the first group: a share within `shares`, as
  /// nearly as whole cells allow.
  std::size_t split(std::span<unsigned> cells, Interval shares);

private:
  std::pair<double, std::size_t> cheapest_cut(const std::vector<unsigned> &order, Interval shares);

  std::vector<Vec> centres;
  std::vector<Vec> directions;
  std::vector<std::vector<unsigned>> neighbours;
  std::vector<int> side; ///< 1 before the cut, -1 after it, 0 outside the group.
};

/// The cells of `n_parts` compact parts of nearly equal size, each in increasing order.
std::vector<std::vector<unsigned>> partition(const Mesh &mesh, unsigned n_parts);

/// Some of the cells, with the same vertex names.
Mesh part_of(const Mesh &mesh, std::span<const unsigned> cells);

} // namespace rhoflow
