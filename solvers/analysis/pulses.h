#pragma once

#include "solvers/formula/interval.h"

namespace rhoflow {

/// Increasing times in `range` that close in on each brief, smooth pulse or ramp, which a long step
/// could miss. The formulas are in the variables of `space`, which may be unbounded, and then t.
std::vector<double> find_pulses(std::span<const Formula> formulas, Box space, Interval range);

} // namespace rhoflow
