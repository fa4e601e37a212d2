#pragma once

#include "solvers/analysis/layers.h"
#include "solvers/analysis/switches.h"

namespace rhoflow {

/// All that a formula may do between the nodes of a rule: its kinks, jumps and layers.
class Features {
public:
  /// In the bounded `box`, for nodes that lie `spacing[i]` apart along variable i.
  Features(const Formula &formula, const Box &box, std::span<const double> spacing);
  /// For `n_gaps` equal gaps along each side.
  Features(const Formula &formula, const Box &box, double n_gaps);

  /// Also true if bounds could not rule them out.
  bool has_layers() const { return !layers.found.empty() || !layers.is_complete; }
  bool has_jumps() const { return std::ranges::any_of(switches, &Switch::may_jump); }
  bool is_empty() const { return switches.empty() && !has_layers(); }

  /// A switch that may cut a cell, or a layer that may be narrow beside it.
  struct Unresolved {
    const Tape *function; ///< The switch's, or the layer's argument.
    /// Change sign on it, inside the cell. Empty for a spot, or if it may recur many times.
    std::vector<const Tape *> level_sets;
    bool is_layer;
  };
  /// Inner switches come first.
  std::vector<Unresolved> unresolved_in(const Box &cell) const;
  /// Whether a switch may cut `cell`, or a layer reach into it.
  bool meets(const Box &cell) const;
  /// Where those features lie that depend on `axis` alone, in increasing order.
  std::vector<double> positions(unsigned axis) const;
  /// Boxes around the layers in several variables, and around each side of such switches.
  std::vector<Box> hulls() const;

  std::vector<Switch> switches;
  Layers layers;

private:
  Formula formula;
  Box box;
  std::vector<Tape> functions;               ///< Of the switches, then of the layers.
  std::vector<std::vector<Tape>> level_sets; ///< Likewise.
};

} // namespace rhoflow
