#pragma once

#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"
#include "solvers/problem/sampling.h"

namespace rhoflow {

/// Runs each of the problem's samplers on a typed potential. In the results, time counts steps and
/// errors are standard errors. Throws an `InputError` if a chain diverges.
Results sample(const SamplingProblem &problem, const TypedPotential &target, Observer &observer);

/// The same on the posterior of a regression network.
Results sample(const SamplingProblem &problem, const Regression &regression, Observer &observer);

} // namespace rhoflow
