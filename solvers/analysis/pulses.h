#pragma once

#include "solvers/formula/interval.h"

namespace rhoflow {

/// One step may span all the time asked for, and then its stages lie this share of it apart.
inline constexpr double stage_spacing = 0.25;

/// Increasing times in `range` that close in on each brief, smooth pulse or ramp, which a long step
/// could miss. The formulas are in the variables of `space`, which may be unbounded, and then t.
std::vector<double> find_pulses(std::span<const Formula> formulas, Box space, Interval range);

} // namespace rhoflow
