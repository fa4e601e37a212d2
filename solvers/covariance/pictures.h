#pragma once

#include "solvers/covariance/covariances.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// Sends the series "covariance" to the observer, and adds tables and plots of the output's
/// fluctuations to `results`. They come from a coarse mesh, at up to four of the output times.
void draw_covariance(const DgDesign &design, const MeanFieldModel &model, Results &results,
                     Observer &observer);

} // namespace rhoflow
