#pragma once

#include "solvers/formula/interval.h"

#include <functional>

namespace rhoflow {

/// A place where a formula has no value.
struct Flaw {
  std::vector<double> point;
  /// NaN where it is undefined. At a pole, minus infinity if it falls on either side, else plus.
  double value;
};

using FlawFilter = std::function<bool(const Flaw &)>;

/// Throws a `FormulaError` at the first flaw that `matters`. They are sought along seeded random
/// segments across the bounded `box`. Overflow is no flaw, nor is an integrable singularity.
void require_no_flaw(const Formula &formula, const Box &box, std::span<const std::string> names,
                     const FlawFilter &matters = nullptr);

} // namespace rhoflow
