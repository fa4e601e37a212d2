#pragma once

#include "solvers/liouville/gauss_cell.h"

namespace rhoflow {

/// A function whose zero set may cut a cell.
struct Cut {
  const Tape *level_set;
  bool is_mapped; ///< Whether it is a function of a point's image, and not of the point.
  bool is_layer;  ///< Whether it is a level of a layer, and not a switch.
};

/// A rule for a cell that is cut. Along parallel lines, each piece between two cuts gets Gauss
/// nodes of its own, so the integral along a line is as accurate as if there were no cut. It is a
/// smooth function of the line as long as all lines meet the same cuts.
struct CutCell {
  unsigned axis; ///< Of the lines.
  /// The lines pass through the Gauss nodes of the other axes and, with no weight, their ends.
  static constexpr Index n_lines_across = gauss_cell::n_nodes + 2;

  Matrix points = {};
  Matrix images = {};
  Vector lengths = {};            ///< Each point's weight along its line.
  std::vector<Index> firsts = {}; ///< The first point of each line, and then the number of points.
  Vector areas = {};              ///< Each line's weight across.
  /// If the lines differ in their cuts, the axis along which they do so most.
  std::optional<unsigned> uneven_axis = {};

  /// The points with their whole weights, without those that have none.
  WeightedPoints rule() const;
};

/// `images` are those of the box's Gauss nodes, and are interpolated. Inner switches come first in
/// `cuts`. None if the lines cannot vouch for the cell: if a cut runs along them or meets none of
/// them, or if two cuts cross.
std::optional<CutCell> cut_cell(const Box &box, const PointsView &images,
                                std::span<const Cut> cuts);

} // namespace rhoflow
