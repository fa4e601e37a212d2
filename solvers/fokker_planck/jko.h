#pragma once

#include "solvers/problem/fokker_planck.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow::conforming {

/// Throws an `InputError` unless the problem is the Wasserstein gradient flow of its free energy.
void require_free_energy_flow(const FokkerPlanckProblem &problem);

/// Solves for finite output times by the steps LI (16). Runs with ever more cells and steps are
/// extrapolated, except in what the problem fixes.
Results solve_by_jko(const FokkerPlanckProblem &problem, Observer &observer);

} // namespace rhoflow::conforming
