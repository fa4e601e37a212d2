#include "solvers/analysis/overflow.h"

#include "solvers/analysis/search.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace rhoflow {
namespace {

/// Whether a point is found at which an exponential is huge, and so is a result. One that is missed
/// is met by the solver, which names it.
bool overflows_in(const Tape &tape, const Box &box) {
  constexpr std::size_t max_boxes = 200;
  const auto largest_exponential = [&](const std::vector<Interval> &ranges) {
    double largest = 0;
    for (const auto &[step, range] : std::views::zip(tape.steps, ranges)) {
      using enum Operation;
      const Operation operation = step.formula.operation();
      if (operation == exp || operation == cosh || operation == sinh || operation == power)
        largest = std::max(largest, magnitude(range).upper);
    }
    return largest;
  };
  const auto is_huge = [&](const Box &part) {
    const std::vector<Interval> ranges = step_bounds(tape, part);
    return largest_exponential(ranges) > overflow_size &&
           std::ranges::any_of(tape.results, [&](unsigned result) {
             return magnitude(ranges[result]).upper > overflow_size;
           });
  };
  std::vector<unsigned> axes(box.size());
  std::ranges::iota(axes, 0);
  return search(box, axes, max_boxes, [&](const Box &part) -> Examination {
           if (!is_huge(part))
             return {Truth::no};
           // The largest values lie on the outside, so the farthest corner is tried.
           Box corner;
           double size = 0;
           for (const auto &[side, whole] : std::views::zip(part, box)) {
             const double x = side.centre() < whole.centre() ? side.lower : side.upper;
             corner.push_back({x, x});
             size += whole.width() > 0 ? side.width() / whole.width() : 0;
           }
           return {is_huge(corner) ? Truth::yes : Truth::unknown, size};
         }) == Truth::yes;
}

} // namespace

Box short_of_overflow(std::span<const Formula> formulas, const Box &inner, const Box &outer) {
  const Tape tape(formulas);
  if (!overflows_in(tape, outer) || overflows_in(tape, inner))
    return outer;
  // First all sides go out together, so that none takes the room of the others.
  const auto blend = [](const Box &from, const Box &to, double share) {
    Box box;
    for (const auto &[a, b] : std::views::zip(from, to))
      box.push_back({std::lerp(a.lower, b.lower, share), std::lerp(a.upper, b.upper, share)});
    return box;
  };
  const auto farthest = [&](const Box &from, const Box &to) {
    constexpr double shrinkage = 0.8;
    for (double share = 1; share > 1e-15; share *= shrinkage)
      if (Box box = blend(from, to, share); !overflows_in(tape, box))
        return box;
    return from;
  };
  Box box = farthest(inner, outer);
  for (unsigned d = 0; d < box.size(); ++d)
    for (double Interval::*const end : {&Interval::lower, &Interval::upper}) {
      Box wider = box;
      wider[d].*end = outer[d].*end;
      if (!overflows_in(tape, wider))
        box = std::move(wider);
    }
  return box;
}

} // namespace rhoflow
