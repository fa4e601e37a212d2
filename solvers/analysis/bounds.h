#pragma once

#include "solvers/formula/interval.h"

namespace rhoflow {

/// Bounds, up to round-off, on the values that the tape's formula takes in `box` where it is
/// defined. They tighten as the box shrinks.
Interval bounds(const Tape &tape, std::span<const Interval> box);

/// The same for each of the tape's steps.
std::vector<Interval> step_bounds(const Tape &tape, std::span<const Interval> box);

/// The range of |x|.
inline Interval magnitude(Interval x) {
  return {std::max({x.lower, -x.upper, 0.0}), std::max(-x.lower, x.upper)};
}

std::vector<double> centre_of(std::span<const Interval> box);

} // namespace rhoflow
