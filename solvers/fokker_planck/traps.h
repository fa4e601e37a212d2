#pragma once

#include "meshes/geometry.h"
#include "solvers/fokker_planck/model.h"

namespace rhoflow::conforming {

/// Whether there is time to reach a trap that a search for the wells of a potential would not find.
bool may_need_traps(const Model &model, double watch_time);

/// Widens a box, in the coordinates of `axes`, to the places beyond it where the flow comes to
/// rest. Behind a high barrier such a trap leaves no trace in the density at the box's sides, and
/// yet may hold most of the mass in the end, or have the slowest mode. The search, by interval
/// bounds, goes a million widths out from `centre`. A density that has fallen by `depth` e-folds is
/// negligible.
void include_traps(const Model &model, const Triad &axes, const Vec &centre, double depth,
                   Box &box);

} // namespace rhoflow::conforming
