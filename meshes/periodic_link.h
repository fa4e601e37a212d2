#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace rhoflow {

/// A point, curve or surface whose mesh is a copy of another's.
struct PeriodicLink {
  int dim = 0;
  int entity = 0;
  int master = 0;
  std::vector<std::pair<std::size_t, std::size_t>> twins = {}; ///< Each node, and the master's.
  /// Gmsh may list only some of the twins, or none. Then these give the rest.
  std::vector<std::size_t> nodes = {};
  std::vector<double> affine_map = {}; ///< From the master, as a 4 × 4 matrix by rows, if given.
};

} // namespace rhoflow
