#pragma once

#include "solvers/problem/mean_field.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// The cross-check of a mean-field problem: the means over real networks of finite width. Their
/// errors cover the sampling, and the bias from the width, the steps and the examples.
Results train_networks(const MeanFieldProblem &problem, Observer &observer);

} // namespace rhoflow
