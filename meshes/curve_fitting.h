#pragma once

#include "meshes/interfaces.h"
#include "meshes/periodic_walls.h"

namespace rhoflow {

/// Triangulates polygons so that edges follow the interfaces, curved ones too, and returns three
/// cells for each triangle. Vertices on opposite periodic walls come in pairs.
Mesh fit_curves(Polytopes polygons, const Interfaces &interfaces,
                std::span<const PeriodicWalls> periodic);

} // namespace rhoflow
