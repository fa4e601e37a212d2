#pragma once

#include "solvers/formula/formula.h"

namespace rhoflow {

/// The same function, with the concave quadratic part of each exponent written as a sum of
/// squares. Interval bounds on a correlated Gaussian are useless in any other form.
Formula with_completed_squares(const Formula &formula);

} // namespace rhoflow
