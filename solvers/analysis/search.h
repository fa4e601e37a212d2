#pragma once

#include "solvers/analysis/bounds.h"

#include <functional>

namespace rhoflow {

/// The answer to a question about a formula. Bounds may be too loose to settle one, and then the
/// caller must let the verdict know, through `Results::shortfall`.
enum class Truth { no, yes, unknown };

/// The box with its infinite sides a million lengths out. Halving soon gets back from there.
Box cut_far_out(Box box, double length = 1);

/// The box without its sides, on which a formula may be singular.
Box interior_of(Box box);

/// Whether one box holds what is sought. If that is unknown, the box is halved, urgent ones first.
struct Examination {
  Truth holds;
  double urgency = 0;
};

/// Branch and bound: yes at the first part of the bounded `box` that holds what is sought, no if
/// none does, and unknown after `max_boxes` parts. Only `axes` are halved. A part that is as small
/// as round-off allows counts as no.
Truth search(const Box &box, std::span<const unsigned> axes, std::size_t max_boxes,
             const std::function<Examination(const Box &)> &examine);

/// The least value of a formula in a bounded box.
struct Minimum {
  Interval value;            ///< Holds it. The upper end is the value at `point`.
  std::vector<double> point; ///< The lowest that was seen.
};

/// Narrows the minimum down until `is_settled(value)`, or for `max_boxes` parts.
Minimum minimum_of(const Tape &tape, const Box &box, std::size_t max_boxes,
                   const std::function<bool(Interval)> &is_settled);

/// A box that holds all points of the bounded `box` at which the formula lies in `values`, and
/// little more if the bounds allow. None if there is no such point.
std::optional<Box> hull_where(const Tape &tape, const Box &box, Interval values);

} // namespace rhoflow
