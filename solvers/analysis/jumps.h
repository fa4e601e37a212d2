#pragma once

#include "solvers/analysis/search.h"

namespace rhoflow {

struct Jump {
  Truth exists;
  std::vector<double> point = {}; ///< On it, if it does.
};

/// Whether the formula's value jumps in the bounded `box`, as the variables in `moving` change.
Jump find_jump(const Formula &formula, const Box &box, std::span<const unsigned> moving);

} // namespace rhoflow
