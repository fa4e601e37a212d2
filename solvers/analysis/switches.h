#pragma once

#include "solvers/formula/interval.h"

namespace rhoflow {

/// Where a formula changes from one smooth piece to the next.
struct Switch {
  Formula function;
  bool at_integers = false; ///< At every whole value of `function` (floor, mod), not just at zero.
  bool may_jump = false;    ///< Otherwise the pieces meet, in a kink.

  /// A function that changes sign at the switch.
  Formula level_set() const;
};

/// The distinct switches of abs, min, max, sign, floor, mod, atan2 and comparisons, inner ones
/// first. Those of `if` are the comparisons in its condition.
std::vector<Switch> switching_functions(const Formula &formula);

/// Where in `range` a function of `variable` alone changes sign, each to round-off, in increasing
/// order.
std::vector<double> sign_changes(const Formula &function, unsigned variable, Interval range);

/// Where in `range` the formula has a switch that depends on `variable` alone, in increasing order.
std::vector<double> switch_positions(const Formula &formula, unsigned variable, Interval range);

/// The terms of a sum, whatever their signs and constant factors.
std::vector<Formula> terms_of(const Formula &formula);

} // namespace rhoflow
