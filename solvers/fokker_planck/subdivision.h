#pragma once

#include "solvers/fokker_planck/space.h"

namespace rhoflow::conforming {

/// A mesh whose cells are all cut into equal parts. They form blocks of consecutive cells, each a
/// lattice with its first axis running fastest.
struct Subdivision {
  /// Beyond 16 parts along an axis, their number must be even.
  Subdivision(const Mesh &coarse, unsigned n_parts);

  /// Interpolates values at the points of linear elements on `mesh`, by up to five of them along
  /// each axis of a block.
  double interpolate(std::span<const double> values, const Location &at) const;

  unsigned block_size; ///< Along an axis.
  Mesh mesh;
};

} // namespace rhoflow::conforming
