#pragma once

#include "meshes/mesh.h"
#include "solvers/fokker_planck/model.h"

namespace rhoflow::conforming {

/// Throws an `InputError` if a moving wall is undefined at some time, or if two that reflect meet.
/// Returns the times for which the domain exists and results are wanted.
Interval require_sound_walls(const Model &model);

/// Throws an `InputError` if, within `box` or the imported mesh, some formula is undefined or has a
/// pole, or the diffusion is not positive semi-definite. Returns the keys for which that is
/// unknown.
std::vector<const Key *> require_sound_formulas(const Model &model, const Box &box, Interval times,
                                                const std::optional<Mesh> &imported);

// These throw an `InputError` if the answer is no, and return whether it is known to be yes.

bool require_continuous_potential(const Model &model, Box box);
bool require_stated_period(const Model &model, Box box);

} // namespace rhoflow::conforming
