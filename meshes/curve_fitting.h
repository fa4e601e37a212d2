#pragma once

#include "meshes/interfaces.h"

namespace rhoflow {

/// Triangulates polygons so that edges follow the interfaces, curved ones too, and returns three
/// cells for each triangle. Vertices on opposite periodic walls come in pairs.
Mesh fit_curves(Polytopes polygons, const Interfaces &interfaces,
                const std::array<bool, 3> &periodic);

} // namespace rhoflow
