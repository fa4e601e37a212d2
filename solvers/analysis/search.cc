#include "solvers/analysis/search.h"

#include "solvers/analysis/bounds.h"

#include <queue>

namespace rhoflow {
namespace {

struct Part {
  double urgency;
  Box box;

  bool operator<(const Part &other) const { return urgency < other.urgency; }
};

/// Halves the side that is widest beside the same side of `whole`. None if all are down to
/// round-off, which around zero is taken from the whole.
std::optional<std::array<Box, 2>> halves(const Box &part, const Box &whole,
                                         std::span<const unsigned> axes) {
  constexpr double round_off = 0x1p-50;
  std::optional<unsigned> widest;
  double widest_share = round_off * round_off;
  for (const unsigned axis : axes) {
    const double share = part[axis].width() / whole[axis].width();
    if (share > widest_share && part[axis].width() > round_off * magnitude(part[axis]).upper)
      std::tie(widest, widest_share) = std::pair(axis, share);
  }
  if (!widest)
    return std::nullopt;
  std::array both{part, part};
  both[0][*widest].upper = both[1][*widest].lower = part[*widest].centre();
  return both;
}

std::vector<unsigned> variables_of(const Tape &tape) {
  return tape.steps[tape.results.front()].formula.variables();
}

} // namespace

Box cut_far_out(Box box, double length) {
  const double far = 1e6 * length;
  for (Interval &side : box)
    side = {std::isinf(side.lower) ? std::min(side.upper, 0.0) - far : side.lower,
            std::isinf(side.upper) ? std::max(side.lower, 0.0) + far : side.upper};
  return box;
}

Box interior_of(Box box) {
  constexpr double inset = 1e-9;
  for (Interval &side : box)
    side = {side.at(inset), side.at(1 - inset)};
  return box;
}

Truth search(const Box &box, std::span<const unsigned> axes, std::size_t max_boxes,
             const std::function<Examination(const Box &)> &examine) {
  std::priority_queue<Part> open;
  const auto holds = [&](Box part) {
    const Examination found = examine(part);
    if (found.holds == Truth::unknown)
      open.emplace(std::isnan(found.urgency) ? -infinity : found.urgency, std::move(part));
    return found.holds == Truth::yes;
  };
  if (holds(box))
    return Truth::yes;
  for (std::size_t n_boxes = 1; !open.empty(); n_boxes += 2) {
    if (n_boxes >= max_boxes)
      return Truth::unknown;
    auto parts = halves(open.top().box, box, axes);
    open.pop();
    if (parts && (holds(std::move(parts->front())) || holds(std::move(parts->back()))))
      return Truth::yes;
  }
  return Truth::no;
}

Minimum minimum_of(const Tape &tape, const Box &box, std::size_t max_boxes,
                   const std::function<bool(Interval)> &is_settled) {
  const std::vector<unsigned> axes = variables_of(tape);
  Minimum least{{}, centre_of(box)};
  std::priority_queue<Part> open;
  const auto add = [&](Box part) {
    std::vector<double> point = centre_of(part);
    if (const double value = tape(point); value < least.value.upper)
      std::tie(least.value.upper, least.point) = std::pair(value, std::move(point));
    const double floor = bounds(tape, part).lower;
    open.emplace(-floor, std::move(part));
  };
  add(box);
  for (std::size_t n_boxes = 1;; n_boxes += 2) {
    least.value.lower = std::min(-open.top().urgency, least.value.upper);
    auto parts = halves(open.top().box, box, axes);
    if (!parts || n_boxes >= max_boxes || least.value.width() == 0 || is_settled(least.value))
      return least;
    open.pop();
    for (Box &part : *parts)
      add(std::move(part));
  }
}

std::optional<Box> hull_where(const Tape &tape, const Box &box, Interval values) {
  // A side is settled once it is this close to a point of the set, in widths of the set.
  constexpr double slack = 0.125;
  constexpr std::size_t max_boxes_a_side = 2000;
  const std::vector<unsigned> axes = variables_of(tape);
  Box hull = box;
  Box seen(box.size(), Interval::empty());
  for (const unsigned axis : axes)
    for (const double sign : {-1.0, 1.0}) {
      const auto reach = [&](Interval side) { return sign > 0 ? side.upper : -side.lower; };
      std::priority_queue<Part> open;
      const auto add = [&](Box part) {
        const Interval range = bounds(tape, part);
        if (range.lower > values.upper || range.upper < values.lower)
          return;
        if (const auto point = centre_of(part); values.contains(tape(point)))
          for (const unsigned k : axes)
            seen[k].include(point[k]);
        // Of parts that reach equally far, the smallest goes first.
        double size = 0;
        for (const unsigned k : axes)
          size += box[k].width() > 0 ? part[k].width() / box[k].width() : 0;
        open.emplace(reach(part[axis]) - 1e-3 * size * box[axis].width(), std::move(part));
      };
      add(hull);
      for (std::size_t n = 0; n < max_boxes_a_side && !open.empty(); n += 2) {
        auto parts = halves(open.top().box, box, axes);
        if (!parts || (seen[axis].width() > 0 && reach(open.top().box[axis]) - reach(seen[axis]) <=
                                                     slack * seen[axis].width()))
          break;
        open.pop();
        for (Box &part : *parts)
          add(std::move(part));
      }
      if (open.empty())
        return std::nullopt;
      double farthest = -infinity;
      for (; !open.empty(); open.pop())
        farthest = std::max(farthest, reach(open.top().box[axis]));
      (sign > 0 ? hull[axis].upper : hull[axis].lower) = sign * farthest;
    }
  return hull;
}

} // namespace rhoflow
