#pragma once

#include "solvers/analysis/search.h"

namespace rhoflow {

/// A place where a formula has no value.
struct Flaw {
  std::vector<double> point;
  /// NaN where it is undefined. At a pole, minus infinity if it falls on either side, else plus.
  double value;
  /// Whether it is a pole at a point of a plane, or on a line in space, which paths go round.
  bool is_isolated = false;
};

using FlawFilter = std::function<bool(const Flaw &)>;

/// Throws a `FormulaError` at the first flaw inside the bounded `box` that `matters`. Overflow is
/// no flaw, nor is an integrable singularity. Returns whether bounds have ruled all flaws out.
bool require_no_flaw(const Formula &formula, const Box &box, std::span<const std::string> names,
                     const FlawFilter &matters = nullptr);

} // namespace rhoflow
