#include "solvers/analysis/jumps.h"

#include "solvers/analysis/segments.h"
#include "solvers/analysis/switches.h"

#include <ranges>

namespace rhoflow {
namespace {

/// Across a kink the difference shrinks with the distance, and across a jump it does not.
bool jumps_at(const Tape &tape, const Segment &segment, double s) {
  // The nearer points must be many roundings apart.
  double near = 1e-11;
  for (const auto [start, direction] : std::views::zip(segment.start, segment.direction))
    if (direction != 0)
      near = std::max(near, 1e-14 * std::abs(start / direction));
  const auto value = [&](double offset) { return tape(segment.at(s + offset)); };
  const double far = 1e4 * near;
  const double step = std::abs(value(near) - value(-near));
  return step > 0.1 * std::abs(value(far) - value(-far)) && step > 1e-9 * std::abs(value(near)) &&
         step > 0.1 * std::abs(value(-far) - value(-near));
}

/// Bounds say which switches run through a part of the box. Where only one does, the two pieces of
/// the term are smooth, and differ either nearly everywhere on the switch or nowhere. So one
/// crossing settles that part.
class JumpSearch {
public:
  JumpSearch(const Tape &whole, const Formula &term, std::span<const unsigned> moving)
      : whole(whole), term(term), switches(switching_functions(term)),
        level_sets(
            std::vector(std::from_range, switches | std::views::transform(&Switch::level_set))),
        axes(term.variables()) {
    std::ranges::set_intersection(axes, moving, std::back_inserter(moving_axes));
  }

  Jump run(const Box &box) {
    constexpr std::size_t max_boxes = 600;
    if (moving_axes.empty() || std::ranges::none_of(switches, &Switch::may_jump))
      return {Truth::no};
    const double first_swing = bounds(term, box).width();
    const Truth exists =
        search(box, axes, max_boxes, [&](const Box &part) { return examine(part); });
    // Lines on which switches meet are never used up. But parts with the greatest swing go first,
    // and one that holds a jump keeps its swing.
    const bool has_faded = last_swing < 0.05 * first_swing && std::isfinite(first_swing);
    return {exists == Truth::unknown && has_faded ? Truth::no : exists, point};
  }

private:
  const Tape &whole;
  Tape term;
  std::vector<Switch> switches;
  Tape level_sets;
  std::vector<unsigned> axes;
  std::vector<unsigned> moving_axes;
  std::mt19937_64 random{1};
  std::vector<double> point;
  double last_swing = infinity;

  Examination examine(const Box &part) {
    const double swing = last_swing = bounds(term, part).width();
    const std::vector<Interval> ranges = step_bounds(level_sets, part);
    std::vector<const Switch *> inside;
    for (const auto [one, step] : std::views::zip(switches, level_sets.results))
      if (ranges[step].lower <= 0 && ranges[step].upper > 0)
        inside.push_back(&one);
    const auto counts = [&](const Switch *one) {
      return one->may_jump && std::ranges::any_of(one->function.variables(), [&](unsigned axis) {
               return std::ranges::contains(moving_axes, axis);
             });
    };
    if (swing == 0 || std::ranges::none_of(inside, counts))
      return {Truth::no};

    const Segment segment = Segment::across(part, moving_axes, random);
    bool is_crossed = false;
    for (const Switch *one : inside | std::views::filter(counts))
      for (const double s : sign_changes(segment.restrict(one->level_set()), 0, {0, 1})) {
        is_crossed = true;
        // The jumps of two terms may cancel.
        if (jumps_at(term, segment, s) && jumps_at(whole, segment, s)) {
          point = segment.at(s);
          return {Truth::yes};
        }
      }
    const bool is_settled = axes.size() == 1 || (is_crossed && inside.size() == 1);
    return {is_settled ? Truth::no : Truth::unknown, swing};
  }
};

} // namespace

Jump find_jump(const Formula &formula, const Box &box, std::span<const unsigned> moving) {
  const Tape whole(formula);
  const Box inside = interior_of(box);
  Truth exists = Truth::no;
  for (const Formula &term : terms_of(formula)) {
    Jump jump = JumpSearch(whole, term, moving).run(inside);
    if (jump.exists == Truth::yes)
      return jump;
    exists = std::max(exists, jump.exists);
  }
  return {exists};
}

} // namespace rhoflow
