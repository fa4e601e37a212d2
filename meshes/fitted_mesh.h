#pragma once

#include "meshes/grid.h"
#include "meshes/interfaces.h"
#include "meshes/periodic_walls.h"
#include "solvers/problem/fokker_planck.h"

namespace rhoflow {

/// The part of a box to mesh, and how finely.
struct BoxPlan {
  Box domain; ///< May be unbounded. Its bounded axes must be among `axes`.
  std::array<bool, 3> periodic{};
  Triad axes;
  /// Along each of `axes`. Where a demand ends short of the domain, the mesh is cut off.
  std::vector<CellDemand> demands;
  /// Points that had better be vertices, where values are far more accurate.
  std::vector<Vec> wishes = {};
  /// Where the density starts, and about how wide it is along each of `axes`, if that is known.
  Vec origin = {};
  Vec spread = {};
};

/// A mesh whose faces lie on the interfaces of some formulas, and that keeps them there as it
/// adapts. While all interfaces are perpendicular to the plan's axes it is a tensor-product grid,
/// whose lines are placed anew each time. Otherwise it is refined by halving sheets of cells.
class FittedMesh {
public:
  FittedMesh(std::vector<Formula> formulas, BoxPlan plan);
  /// All cells are halved for as long as they stay no more than a grid of `grid_size` would have.
  FittedMesh(std::vector<Formula> formulas, const MeshedDomain &domain,
             std::span<const unsigned> grid_size = {});

  const Mesh &mesh() const { return current; }
  const Interfaces &interfaces() const { return found; }
  bool is_grid() const { return grid.has_value(); }
  Triad axes() const { return plan ? plan->axes : Triad(); }
  /// In the coordinates of those axes.
  Box box() const;

  /// `excess` is each cell's share of the error along each reference axis, where a total of 1 is
  /// allowed. It is expected to fall as the cell's size to the power `order`.
  void adapt(const std::vector<Vec> &excess, double order, bool may_coarsen);
  /// Moves the sides at which the mesh is cut off outwards, to those of `wider`. New cells are
  /// about as wide as their distance from the plan's origin.
  void extend(const Box &wider);

private:
  std::vector<Formula> formulas;
  std::optional<BoxPlan> plan;
  Interfaces found;
  std::optional<Grid> grid;
  Mesh current;

  Interfaces interfaces_in_box() const;
  void build();
  Grid background(double density) const;
  Mesh fit(Polytopes polytopes, const std::vector<Plane> &planes,
           std::span<const PeriodicWalls> periodic) const;
  void redistribute(const std::vector<Vec> &excess, double order, bool may_coarsen);
};

} // namespace rhoflow
