#pragma once

#include "solvers/formula/interval.h"

namespace rhoflow {

/// A product of three values of this size is still a double.
inline constexpr double overflow_size = 1e100;

/// As much of the bounded box `outer` as can be added to `inner` without an exponential that makes
/// one of the formulas overflow. All of it if they overflow in `inner` too.
Box short_of_overflow(std::span<const Formula> formulas, const Box &inner, const Box &outer);

} // namespace rhoflow
