#pragma once

#include "solvers/liouville/model.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// Solves MF (11) to the problem's tolerance, by the scheme that it names or else the cheaper one.
Results solve_liouville(const MeanFieldModel &model, Observer &observer);

} // namespace rhoflow
