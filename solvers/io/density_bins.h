#pragma once

#include "meshes/geometry.h"
#include "solvers/numerics/team.h"
#include "solvers/problem/frame.h"

namespace rhoflow {

/// The part of space in which a frame's density is worth picturing. It is empty if there is none.
/// Each rank of `team` has a piece of the frame.
Box pictured_box(const Frame &frame, const Team &team);

/// A frame's density on a coarse uniform grid. For a frame in pieces, add up `mass` and `volume`.
struct DensityBins {
  /// Takes the field "density" or, of a point cloud, the weights "mass" or "survival" if it has
  /// any.
  DensityBins(const Frame &frame, const Box &box);

  std::vector<double> coordinates(unsigned axis) const;
  /// The density, integrated over all but these axes, the first of which runs fastest. Outside the
  /// domain it is not a number.
  std::vector<double> marginal(const std::vector<unsigned> &axes) const;

  UniformGrid grid;
  /// Each sample is shared among the nodes around it. The ratio of the two sums is the density,
  /// which hides how unevenly the samples lie. A point cloud has no volumes.
  std::vector<double> mass;
  std::vector<double> volume;

private:
  void deposit(const Vec &point, double own_mass, double own_volume);
  void add(const Frame &frame, const UniformGrid &source);
  void add(const Frame &frame, const LagrangeCells &cells);
  void add(const Frame &frame, const PointCloud &cloud);
  double spacing(unsigned axis) const { return grid.box[axis].width() / (grid.n_points[axis] - 1); }
};

/// The weight of a point cloud in each of equal bins along an axis, and last the weight beyond
/// them.
std::vector<double> weights_in_bins(const Frame &frame, unsigned axis, Interval range,
                                    unsigned n_bins);

} // namespace rhoflow
