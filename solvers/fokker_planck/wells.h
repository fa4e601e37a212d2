#pragma once

#include "meshes/geometry.h"
#include "solvers/fokker_planck/model.h"

namespace rhoflow::conforming {

/// A box in the coordinates of `axes` that holds the places where the potential is within `depth`
/// temperatures of its least value. The search starts in `seed`, and also looks for wells up to a
/// million times farther away. None if those places have no end.
std::optional<Box> box_of_wells(const Model &model, const Triad &axes, Box seed, double depth);

} // namespace rhoflow::conforming
