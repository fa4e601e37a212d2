#pragma once

#include "solvers/analysis/layers.h"

namespace rhoflow {

/// The regions between some level sets of one function: a layer, or the sides of switches.
struct Bands {
  Formula function;
  std::vector<double> levels; ///< Increasing.
};

/// The switches, gathered by what they compare with a constant.
std::vector<Bands> bands_of(std::span<const Formula> switches);

/// Boxes around those bands that are small beside `box`, if cells that end on their sides see every
/// band. None if some band is thin beside its own extent, as a shell is.
std::optional<std::vector<Box>> outlines_of(const Bands &bands, const Box &box);

} // namespace rhoflow
