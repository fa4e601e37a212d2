#pragma once

#include "meshes/polytopes.h"
#include "solvers/formula/interval.h"

namespace rhoflow {

/// A function of the coordinates whose zeros form a curve or surface.
class LevelSet {
public:
  LevelSet(const Formula &function, unsigned dim);

  const Formula &formula() const { return value.steps[value.results[0]].formula; }
  double operator()(const Vec &x) const { return value(x); }
  Vec gradient(const Vec &x) const;
  /// A zero near `x`, by Newton's method along the gradient at `x`.
  Vec project(const Vec &x) const;

private:
  Tape value;
  std::vector<Tape> derivatives;
};

/// Where formulas are not smooth, or change too fast for nodes to see.
struct Interfaces {
  std::vector<Plane> planes;
  std::vector<LevelSet> curves; ///< Inner ones first. In 3D they are surfaces.
  std::vector<Vec> tips;        ///< Of cones such as sqrt(x^2 + y^2).
  /// Whether there may be a layer or a shell that no plane or curve follows, and nodes could miss.
  bool may_hide_layers = false;
};

/// Whether a formula is a square root or a fractional power, which is not smooth at zero.
bool is_root(const Formula &part);

inline constexpr std::size_t max_planes = 2000;

/// The interfaces of formulas in `dim` variables within the box `axes.project(x)` ∈ `box`.
/// Switches that depend on a later variable, such as time, are left out.
Interfaces find_interfaces(std::span<const Formula> formulas, const Triad &axes, const Box &box);

/// The distinct normals of the planes, if they can serve as the axes of a well-shaped grid
/// together with the coordinate axes that `kept` marks. Otherwise the coordinate axes.
Triad axes_along(const std::vector<Plane> &planes, unsigned dim, const std::array<bool, 3> &kept);

/// Where the plane crosses `axis`, if it is perpendicular to it.
std::optional<double> position_along(const Plane &plane, const Vec &axis);

} // namespace rhoflow
