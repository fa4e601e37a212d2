#pragma once

#include "solvers/fokker_planck/solution.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow::conforming {

/// Sends the fields at each snapshot to the observer. Returns the table of checks on them: mass
/// defect, negative mass, jump of n·J across interfaces and, in a closed gradient flow, the
/// relative entropy to the Gibbs state.
Table report_fields(const Solution &solution, Observer &observer);

} // namespace rhoflow::conforming
