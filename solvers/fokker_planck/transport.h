#pragma once

#include "solvers/fokker_planck/model.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow::conforming {

/// Solves a problem with no diffusion along its characteristics, which stay exact where mass
/// gathers on a point or a line. Integrals are taken over the start, by adaptive cubature.
/// If the only output time is 0, there may be diffusion.
Results solve_transport(const Model &model, Observer &observer);

} // namespace rhoflow::conforming
