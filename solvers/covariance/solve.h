#pragma once

#include "solvers/liouville/survey.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// Adds the variances that the problem asks for, from MF (42), to the `results` of MF (11).
void solve_covariance(const Survey &survey, Results &results, Observer &observer);

} // namespace rhoflow
