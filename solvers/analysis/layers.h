#pragma once

#include "solvers/analysis/search.h"

namespace rhoflow {

/// A ramp, a spike or a pulse: a place where a smooth formula does all that one of its functions
/// can do between two nodes. Like a kink, it lies on level sets, and cells that end on those see
/// it.
struct Layer {
  Formula argument;           ///< Of the function, such as (x - a) / w in tanh((x - a) / w).
  std::vector<double> levels; ///< Increasing. Between two of them the function is tame.
  Box hull;                   ///< Of the points at which the argument is between the outer levels.

  /// The functions argument - level.
  std::vector<Formula> level_sets() const;
};

struct Layers {
  std::vector<Layer> found;
  /// Whether bounds have shown that there is no other.
  bool is_complete = true;
};

/// That of the coarsest rule that a solver lays over a box, of some thirty nodes a side.
std::vector<double> node_spacing(const Box &box);

/// The layers in the bounded `box` that nodes could miss, if they lie `spacing[i]` apart along
/// variable i. A spacing of 0 stands for a variable along which nothing is sought.
Layers find_layers(std::span<const Formula> formulas, const Box &box,
                   std::span<const double> spacing);

/// Where in `range` the levels of those layers lie that depend on `variable` alone, in increasing
/// order.
std::vector<double> layer_positions(std::span<const Layer> layers, unsigned variable,
                                    Interval range);

} // namespace rhoflow
