#pragma once

#include "solvers/liouville/model.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// Adds the results at time inf of noisy training: the fixed point of
/// rho = exp(-(c U + lambda |z|^2 / 2) / sigma) / Z.
void solve_gibbs_state(const MeanFieldModel &model, Results &results, Observer &observer);

} // namespace rhoflow
