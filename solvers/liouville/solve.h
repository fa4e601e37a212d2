#pragma once

#include "solvers/liouville/survey.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// Solves MF (11) to the problem's tolerance, by the scheme that it names or else the cheaper one.
Results solve_liouville(const Survey &survey, Observer &observer);

} // namespace rhoflow
