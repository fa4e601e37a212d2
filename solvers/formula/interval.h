#pragma once

#include "solvers/formula/formula.h"

#include <limits>

namespace rhoflow {

inline constexpr double infinity = std::numeric_limits<double>::infinity();

struct Interval {
  double lower = -infinity;
  double upper = infinity;

  double width() const { return upper - lower; }
  double centre() const { return lower / 2 + upper / 2; }
  double at(double fraction) const { return lower + fraction * width(); }
  bool is_bounded() const { return std::isfinite(lower) && std::isfinite(upper); }
  bool contains(double x) const { return lower <= x && x <= upper; }

  /// The interval that holds nothing, from which `include` grows a hull.
  static Interval empty() { return {infinity, -infinity}; }
  void include(double x) {
    lower = std::min(lower, x);
    upper = std::max(upper, x);
  }
};

/// An interval for each variable.
using Box = std::vector<Interval>;

} // namespace rhoflow
