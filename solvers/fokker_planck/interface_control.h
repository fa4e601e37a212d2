#pragma once

#include "solvers/problem/fokker_planck.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow::conforming {

/// Solves for finite output times by LI (10)-(11): each region between kinks by itself, with fluxes
/// on the interfaces that minimise the jumps of the density.
Results solve_by_interface_control(const FokkerPlanckProblem &problem, Observer &observer);

} // namespace rhoflow::conforming
