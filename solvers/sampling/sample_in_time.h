#pragma once

#include "solvers/sampling/sample.h"

namespace rhoflow {

/// Like `sample`. Chains that would not end within the time limit give way to shorter ones that do,
/// whose results have a shortfall.
Results sample_in_time(const SamplingProblem &problem, Observer &observer);

} // namespace rhoflow
