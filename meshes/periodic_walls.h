#pragma once

#include "meshes/mesh.h"
#include "solvers/formula/interval.h"

#include <map>
#include <numbers>

namespace rhoflow {

/// Two walls, of which `twin` is `wall` moved by `shift`.
struct PeriodicWalls {
  int wall;
  int twin;
  Vec shift;
};

/// Points this close, relative to the size of the coordinates, are the same point of a wall.
inline constexpr double twin_tolerance = 1e-9;

/// Has irrational slopes, so that the vertices of a regular mesh have different heights along it.
inline constexpr Vec skew_direction{1, 1 / std::numbers::e,
                                    std::numbers::inv_pi / std::numbers::sqrt3};

/// Finds which of some numbered points is at a place.
class PointFinder {
public:
  explicit PointFinder(double tolerance) : tolerance(tolerance) {}

  void add(unsigned number, const Vec &point);
  /// The nearest within the tolerance.
  std::optional<unsigned> find(const Vec &place) const;

private:
  double tolerance;
  std::multimap<double, std::pair<unsigned, Vec>> points; ///< By their height along a direction.
};

/// The opposite sides of a box across its periodic axes.
std::vector<PeriodicWalls> periodic_sides(const Box &box, const std::array<bool, 3> &is_periodic);

/// Gives twin vertices one name, and removes the walls. Cells are first halved if they are so few
/// that names would not tell their edges apart. Throws if the meshes of two twin walls differ.
void join_periodic_walls(Mesh &mesh, std::span<const PeriodicWalls> periodic);

} // namespace rhoflow
