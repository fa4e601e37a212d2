#pragma once

#include "solvers/analysis/search.h"

namespace rhoflow {

/// A box that may hold a local minimum, and over which the height hardly changes.
struct Well {
  Box place;
  double depth; ///< Its ∫ exp(-height) is this many e-folds less than that of the heaviest.
  bool is_endless = false; ///< The height is still level or falling where the search ends.
};

struct Wells {
  std::vector<Well> found; ///< The heaviest first.
  /// Whether bounds have shown that there is no other.
  bool is_complete = true;
};

/// All wells of `height` down to `depth`, however narrow, within a billion widths of the bounded
/// `seed`. The domain may be unbounded.
Wells find_wells(const Formula &height, const Box &domain, const Box &seed, double depth);

/// Those outside the seed, which takes far fewer boxes if the height is rugged.
Wells find_outer_wells(const Formula &height, const Box &domain, const Box &seed, double depth);

/// About the hull of the basin around `seed`, up to `depth` above its floor, which is no higher
/// than the point `known`. None if it has no end.
/// It is measured on lattices, so it gives a size, and only `find_wells` tells what else there is.
std::optional<Box> basin_around(const Formula &height, const Box &domain, Box seed,
                                std::span<const double> known, double depth);

} // namespace rhoflow
