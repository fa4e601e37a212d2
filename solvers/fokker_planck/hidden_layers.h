#pragma once

#include "meshes/interfaces.h"
#include "solvers/fokker_planck/model.h"

namespace rhoflow::conforming {

/// Throws an `InputError` if the drift, the diffusion or an average has a spike in `box` that no
/// mesh can follow, because it is thin and moves or is curved: every solve would miss it alike.
/// Returns whether bounds have found all layers.
bool require_no_hidden_layer(const Model &model, Box box, const Interfaces &interfaces);

} // namespace rhoflow::conforming
