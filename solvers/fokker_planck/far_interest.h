#pragma once

#include "solvers/fokker_planck/level.h"

namespace rhoflow::conforming {

/// A guess at the box in which the density is within a number of e-folds of its peak.
using RegionAtDepth = std::function<Box(double depth)>;

/// Widens `bulk`, the region at `bulk_depth`, to wherever an average is so large, or a result so
/// rare, that even less density matters. A solve in the bulk would show no trace of such a place.
Box box_of_interest(const Model &model, const Triad &axes, const Box &bulk, double bulk_depth,
                    Rarity rarity, const RegionAtDepth &region);

} // namespace rhoflow::conforming
