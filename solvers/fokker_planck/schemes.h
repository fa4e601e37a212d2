#pragma once

#include "solvers/fokker_planck/solver.h"

namespace rhoflow {

/// Throws an `InputError` if the problem's scheme does not apply to it.
void require_suitable_scheme(const FokkerPlanckProblem &problem);

/// Solves the problem by the scheme that it names. Stationary states and eigenvalues always come
/// from the conforming solver.
Results solve_by_scheme(const FokkerPlanckProblem &problem, Observer &observer);

} // namespace rhoflow
