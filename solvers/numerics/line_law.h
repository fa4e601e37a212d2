#pragma once

#include "solvers/formula/interval.h"

#include <functional>

namespace rhoflow {

/// A probability law on an interval, whose density is linear between nodes.
class LineLaw {
public:
  /// `values` need not be normalised.
  LineLaw(std::vector<double> nodes, std::vector<double> values);

  struct Quantile {
    double position;
    double density;
  };
  /// The inverse of `share_below`, with the density there.
  Quantile quantile(double share) const;
  double share_below(double position) const;

  Interval support() const { return {nodes.front(), nodes.back()}; }
  /// The law whose density is proportional to this power of ours.
  LineLaw tempered(double power) const;
  /// Half this law, and half laws whose densities fall as one over the distance from each of
  /// `foci`.
  LineLaw focused(std::span<const Interval> foci) const;

private:
  std::vector<double> nodes;
  std::vector<double> values;
  std::vector<double> shares; ///< Below each node.
};

/// The ends of `n_cells` cells on `range` over which `share` grows equally, from 0 to 1. Each of
/// `breaks` becomes an end too, in place of one that is near it.
std::vector<double> graded_edges(const std::function<double(double)> &share, Interval range,
                                 unsigned n_cells, const std::vector<double> &breaks);

} // namespace rhoflow
