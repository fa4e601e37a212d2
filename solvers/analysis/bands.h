#pragma once

#include "solvers/analysis/layers.h"

namespace rhoflow {

/// The regions between some level sets of one function: a layer, or the sides of switches.
struct Bands {
  Formula function;
  std::vector<double> levels; ///< Increasing.
};

/// The level sets of switches, gathered by what they compare with a constant.
std::vector<Bands> bands_of(std::span<const Formula> level_sets);

/// Boxes around those bands that are small beside `box`, if cells that end on their sides see every
/// band. None if some band is thin beside its own extent, as a shell is.
std::optional<std::vector<Box>> outlines_of(const Bands &bands, const Box &box);

/// About the least thickness of a band, as a share of the extent of them all.
double thickness_of(const Bands &bands, const Box &box);

/// Whether the formula has a spike inside bands that are thinner than the share `thin` of their
/// extent, and one that adds more than the share `negligible` to its integral. Nodes see a step
/// wherever they lie, but not a spike. Only the first `dim` variables count as directions.
bool has_spike(const Formula &formula, std::span<const Bands> all, const Box &box, unsigned dim,
               double thin, double negligible);

} // namespace rhoflow
