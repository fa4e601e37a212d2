#pragma once

#include "solvers/covariance/covariances.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// Sends the series "covariance" to the observer, and adds tables and plots of the output's
/// fluctuations to `results`. They come from a coarse mesh, at up to four of the output times.
void draw_covariance(const DgDesign &design, Results &results, Observer &observer);

/// omega applied to combinations of the observed functions at the end of leg `leg`: a forward solve
/// of the linearised equation. `pullback` must have kept its responses if `of_sgd`.
Matrix apply_covariance(LinearizedRun &run, const Pullback &pullback, std::size_t leg,
                        const Matrix &combinations, bool of_sgd);

} // namespace rhoflow
