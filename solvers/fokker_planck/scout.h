#pragma once

#include "meshes/fitted_mesh.h"
#include "solvers/fokker_planck/course.h"

namespace rhoflow::conforming {

/// Guesses from the formulas where the density will go and how sharp it will be. A wrong guess
/// costs time only, since the solver checks both afterwards.
class Scout {
public:
  Scout(const Model &model, const Start &start);

  /// A first mesh for elements of this degree, at least `least_width` wide along unbounded axes.
  /// Throws an `InputError` if a stationary state is asked for and there is none.
  BoxPlan plan(unsigned degree, double least_width = 0) const;
  /// The plan's box, in the coordinates of `axes`.
  Box working_box(const Triad &axes, double least_width, bool seeks_wells) const;
  /// The diffusion at the start, along its strongest axis.
  double typical_diffusion() const;

  /// From this time on, the mesh must resolve the density.
  double watch_time;

private:
  const Model &model;
  const Start &start;
  PointDynamics dynamics;
  Vec centre;
  double depth;                 ///< How many e-folds below its peak the density is negligible.
  std::vector<Waypoint> course; ///< Unless it is a gradient flow, whose wells say more.
  std::vector<double> sample_times;

  /// The greatest drift along a direction, and the greatest diffusion, over the sample times.
  std::pair<double, double> push(const Vec &x, const Vec &direction) const;
  /// How far from the centre the density gets along `way`, measured by `axis`.
  double reach(const Vec &axis, const Vec &way, double room) const;
  void include_course(const Triad &axes, Box &box) const;
  /// Cells grow by the share `growth` of their distance from where the density is sharp.
  CellDemand first_demand(const Triad &axes, unsigned axis, Interval range, unsigned degree,
                          double growth) const;
};

} // namespace rhoflow::conforming
