#pragma once

#include "solvers/problem/fokker_planck.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// Work is counted in vectorised additions, not in seconds, so that results can be repeated. This
/// much takes one core about two seconds.
inline constexpr double default_langevin_budget = 8e9;

/// The problem's results as Langevin paths find them, with errors that cover sampling and the bias
/// of their steps. Times that `budget` cannot reach are left out, with a note.
Results langevin_check(const FokkerPlanckProblem &problem, Observer &observer,
                       double budget = default_langevin_budget);

} // namespace rhoflow
