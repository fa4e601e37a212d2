#pragma once

#include "meshes/polytopes.h"
#include "solvers/analysis/bands.h"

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
  /// Thin, curved layers and shells, which run through cells.
  std::vector<Bands> unfollowed;
  bool has_all_layers = true;      ///< Else bounds were too loose to rule out others.
  double smallest_loop = infinity; ///< The width of the smallest closed curve.
};

/// Whether a formula is a square root or a fractional power, which is not smooth at zero.
bool is_root(const Formula &part);

inline constexpr std::size_t max_planes = 2000;
/// As a share of its extent. Cells between two curves that are closer would be too many.
inline constexpr double thinnest_curved_band = 1e-3;

/// The interfaces of formulas in `dim` variables within the box `axes.project(x)` ∈ `box`.
/// Switches that depend on a later variable, such as time, are left out.
Interfaces find_interfaces(std::span<const Formula> formulas, const Triad &axes, const Box &box);

/// The distinct normals of the planes, if they can serve as the axes of a well-shaped grid
/// together with the coordinate axes that `kept` marks. Otherwise the coordinate axes.
Triad axes_along(const std::vector<Plane> &planes, unsigned dim, const std::array<bool, 3> &kept);

/// Where the plane crosses `axis`, if it is perpendicular to it.
std::optional<double> position_along(const Plane &plane, const Vec &axis);

} // namespace rhoflow
