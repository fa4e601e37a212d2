#pragma once

#include "solvers/analysis/search.h"

namespace rhoflow {

/// Whether two formulas differ in the bounded `box`, in the mean, by more than `share` of their
/// size plus `floor`. Bounds cannot prove an identity. But they find every kink, jump and layer,
/// and between those a difference is analytic, so it shows at any generic point or is not there.
Truth differ(const Formula &a, const Formula &b, const Box &box, double share, double floor = 0);

} // namespace rhoflow
