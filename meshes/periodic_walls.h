#pragma once

#include "meshes/mesh.h"
#include "solvers/formula/interval.h"

namespace rhoflow {

/// Two walls, of which `twin` is `wall` moved by `shift`.
struct PeriodicWalls {
  int wall;
  int twin;
  Vec shift;
};

/// Points this close, relative to the size of the coordinates, are the same point of a wall.
inline constexpr double twin_tolerance = 1e-9;

/// The opposite sides of a box across its periodic axes.
std::vector<PeriodicWalls> periodic_sides(const Box &box, const std::array<bool, 3> &is_periodic);

/// Gives twin vertices one name, and removes the walls. Cells are first halved if they are so few
/// that names would not tell their edges apart. Throws if the meshes of two twin walls differ.
void join_periodic_walls(Mesh &mesh, std::span<const PeriodicWalls> periodic);

} // namespace rhoflow
