#pragma once

#include "solvers/fokker_planck/spectrum.h"

/// What the drift does far away, which decides where the spectrum of an unbounded problem turns
/// continuous: at b² / 4 D for a drift b and a diffusion D that tend to constants.
namespace rhoflow::conforming {

Continuum continuum_on_line(const Model &model);
Continuum continuum_of_gradient(const Model &model);

/// Whether, far beyond `length`, the drift outgrows the diffusion in every direction, and does not
/// merely turn. Then the spectrum is discrete.
bool confines_strongly(const Model &model, double length);

} // namespace rhoflow::conforming
