#pragma once

#include "meshes/fitted_mesh.h"
#include "solvers/analysis/wells.h"
#include "solvers/fokker_planck/course.h"

namespace rhoflow::conforming {

/// Guesses from the formulas where the density will go and how sharp it will be. A wrong guess
/// costs time only, since the solver checks both afterwards.
class Scout {
public:
  Scout(const Model &model, const Start &start, Rarity rarity = Rarity::absolute);

  /// A first mesh for elements of this degree, at least `least_width` wide along unbounded axes.
  /// Throws an `InputError` if a stationary state is asked for and there is none.
  BoxPlan plan(unsigned degree, double least_width = 0) const;
  /// The mesh of that plan at the first degree, or that of the mesh file.
  FittedMesh first_mesh(double least_width = 0) const;
  /// The plan's box, in the coordinates of `axes`.
  Box working_box(const Triad &axes, double least_width, bool seeks_wells) const;
  /// Whether bounds have failed to rule out a well beyond the last such box, which no solve would
  /// notice.
  bool may_miss_wells() const { return wells && !wells->is_complete; }
  /// The diffusion at the start, along its strongest axis.
  double typical_diffusion() const;

  /// From this time on, the mesh must resolve the density.
  double watch_time;

private:
  const Model &model;
  const Start &start;
  Rarity rarity;
  PointDynamics dynamics;
  Vec centre;
  double mass_depth;            ///< How many e-folds below its peak the density is negligible.
  std::vector<Waypoint> course; ///< Unless it is a gradient flow, whose wells say more.
  std::vector<double> sample_times;
  mutable std::optional<Wells> wells; ///< Once they have been sought.

  /// Where the density is within `depth` e-folds of its peak at some time.
  struct Region {
    Box box;
    bool is_endless = false; ///< If so, the box is only what the paths reach at first.
  };
  Region region(const Triad &axes, double depth, bool seeks_wells) const;
  /// Adds the parts of a heavy-tailed start in which averages have weight. A flow that draws them
  /// inwards would leave no trace at the cut of what was cut off.
  void include_start_tails(const Triad &axes, Box &box) const;
  const Wells &wells_around(const Box &seed) const;
  /// Adds the basins to a box. False if they have no end.
  bool include_wells(const Triad &axes, double depth, Box &box) const;

  /// The greatest drift along a direction, and the greatest diffusion, over the sample times.
  std::pair<double, double> push(const Vec &x, const Vec &direction) const;
  /// How far from the centre the density gets along `way`, measured by `axis`.
  double reach(const Vec &axis, const Vec &way, double room, double depth) const;
  void include_course(const Triad &axes, double depth, Box &box) const;
  /// Cells grow by the share `growth` of their distance from where the density is sharp. Adds the
  /// wells that must stay on a node to `wishes`.
  CellDemand first_demand(const Triad &axes, unsigned axis, Interval range, unsigned degree,
                          double growth, std::vector<Vec> &wishes) const;
};

} // namespace rhoflow::conforming
