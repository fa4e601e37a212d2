#include "solvers/analysis/flaws.h"

#include "solvers/analysis/segments.h"
#include "solvers/analysis/switches.h"
#include "solvers/formula/phrases.h"

#include <format>

namespace rhoflow {
namespace {

/// A function on which it depends whether one step of a formula has a value.
struct Hazard {
  unsigned step;
  Formula function;
  bool is_divisor; ///< Then it must not be zero. Else it must not be negative.
};

/// A square has no change of sign, but its base does.
void add_divisors(unsigned step, const Formula &divisor, std::vector<Hazard> &hazards) {
  using enum Operation;
  const Operation operation = divisor.operation();
  if (operation == multiply)
    add_divisors(step, divisor.operands()[1], hazards);
  if (std::ranges::contains(std::array{multiply, divide, power, negate, abs, sqrt}, operation))
    add_divisors(step, divisor.operands()[0], hazards);
  else if (!divisor.is_constant() && operation != exp)
    hazards.emplace_back(step, divisor, true);
}

/// Those that bounds on the whole box do not rule out.
std::vector<Hazard> hazards_of(const Tape &tape, const Box &box) {
  using enum Operation;
  const std::vector<Interval> ranges = step_bounds(tape, box);
  std::vector<Hazard> hazards;
  for (unsigned step = 0; step < tape.steps.size(); ++step) {
    const auto &[part, places] = tape.steps[step];
    const auto operands = part.operands();
    const Operation operation = part.operation();
    const Interval a = ranges[places[0]];
    const Interval b = ranges[places[1]];
    const bool is_root = operation == power && (b.width() > 0 || b.lower != std::floor(b.lower));
    if ((operation == sqrt || operation == log || is_root) && a.lower < 0)
      hazards.emplace_back(step, operands[0], false);
    if ((operation == asin || operation == acos || operation == atanh) && magnitude(a).upper > 1)
      hazards.emplace_back(step, 1 - Formula::apply(abs, {operands[0]}), false);
    if (operation == acosh && a.lower < 1)
      hazards.emplace_back(step, operands[0] - 1, false);
    if (operation == divide && b.contains(0))
      add_divisors(step, operands[1], hazards);
    if (operation == power && b.lower < 0 && a.contains(0))
      add_divisors(step, operands[0], hazards);
    if (operation == tan && !ranges[step].is_bounded())
      hazards.emplace_back(step, Formula::apply(cos, {operands[0]}), true);
  }
  return hazards;
}

/// Whether the step may count in `box`, which one in the other branch of an `if` does not.
bool is_live(const Tape &tape, const Box &box, unsigned step) {
  const std::vector<Interval> ranges = step_bounds(tape, box);
  std::vector<bool> is_used(tape.steps.size());
  is_used[tape.results.front()] = true;
  for (unsigned i = tape.steps.size(); i-- > step + 1;) {
    const auto &[part, places] = tape.steps[i];
    const bool selects = part.operation() == Operation::select;
    const Interval condition = ranges[places[0]];
    for (unsigned k = 0; k < part.operands().size() && is_used[i]; ++k)
      if (!selects || k == 0 || (k == 1 ? magnitude(condition).upper > 0 : condition.contains(0)))
        is_used[places[k]] = true;
  }
  return is_used[step];
}

bool is_undefined_at(const Tape &tape, std::span<const double> point) {
  bool overflows = false;
  const auto value = tape.fold<double>([&](const Formula &part, double a, double b, double c) {
    if (part.operands().empty())
      return part.is_constant() ? part.constant_value() : point[part.variable_index()];
    const double own = compute(part.operation(), a, b, c);
    overflows |= std::isinf(own) || (part.operation() == Operation::exp && own == 0);
    return own;
  });
  return std::isnan(value) && !overflows;
}

/// Looks for a flaw that one hazard causes.
class FlawSearch {
public:
  FlawSearch(const Tape &tape, const Hazard &hazard, const Box &box, const FlawFilter &matters)
      : tape(tape), hazard(hazard), function(hazard.function), box(box), matters(matters),
        axes(hazard.function.variables()),
        all_axes(tape.steps[tape.results[0]].formula.variables()) {}

  Truth run(std::size_t max_boxes) {
    return search(box, axes, max_boxes, [&](const Box &part) {
      return hazard.is_divisor ? examine_divisor(part) : examine_sign(part);
    });
  }

  Flaw flaw;

private:
  const Tape &tape;
  const Hazard &hazard;
  Tape function;
  const Box &box;
  const FlawFilter &matters;
  std::vector<unsigned> axes;
  std::vector<unsigned> all_axes;
  std::mt19937_64 random{1};

  bool reports(Flaw found) {
    flaw = std::move(found);
    return !matters || matters(flaw);
  }

  /// The share of the box's side that the part's widest has.
  double size_of(const Box &part) const {
    double size = 0;
    for (const unsigned axis : axes)
      size = std::fmax(size, part[axis].width() / box[axis].width());
    return size;
  }

  Examination examine_sign(const Box &part) {
    if (bounds(function, part).lower >= 0 || !is_live(tape, part, hazard.step))
      return {Truth::no};
    // The function keeps its sign between its zeros along a segment, so one point of each stretch
    // tells.
    const Segment segment = Segment::across(part, all_axes, random);
    std::vector<double> ends = sign_changes(-segment.restrict(hazard.function), 0, {0, 1});
    const bool is_crossed = !ends.empty();
    ends.push_back(1);
    bool is_guarded = true;
    for (double start = 0; const double end : ends) {
      const std::vector<double> point = segment.at(std::midpoint(std::exchange(start, end), end));
      if (!is_undefined_at(tape, point))
        continue;
      is_guarded = false;
      if (reports({point, std::nan("")}))
        return {Truth::yes};
    }
    // An `if` that switches where the function does, as in if(x > 0, sqrt(x), 0).
    if (is_crossed && is_guarded)
      return {Truth::no};
    // Parts that reach into what is undefined go by size, so that all its sides are tried.
    return {Truth::unknown, is_guarded ? -function(centre_of(part)) : size_of(part)};
  }

  /// A pole that grows at least about as fast as 1 / distance^order.
  std::optional<Flaw> pole_at(const std::vector<double> &point,
                              const std::vector<double> &direction, double order) const {
    double longest = 0;
    for (const unsigned axis : axes)
      longest = std::fmax(longest, std::abs(direction[axis]) / box[axis].width());
    const Segment line{point, direction};
    const double growth = std::pow(70, order);
    std::optional<Flaw> pole;
    for (const double side : {-1 / longest, 1 / longest}) {
      // Round-off in 0/0 could pass for growth at one distance, but hardly at both.
      const std::array values{tape(line.at(1e-10 * side)), tape(line.at(1e-8 * side)),
                              tape(line.at(1e-6 * side))};
      if (std::abs(values[0]) > growth * std::abs(values[1]) &&
          std::abs(values[1]) > growth * std::abs(values[2]) && !(pole && pole->value < 0))
        pole = Flaw{point, std::copysign(infinity, values[0]), order > 1};
    }
    return pole;
  }

  Examination examine_divisor(const Box &part) {
    const Interval range = bounds(function, part);
    if (!range.contains(0) || !is_live(tape, part, hazard.step))
      return {Truth::no};
    const Segment segment = Segment::across(part, all_axes, random);
    // Where the divisor only touches zero, the search closes in on the place.
    constexpr double pinpoint = 1e-13;
    const bool has_closed_in = size_of(part) < pinpoint;
    const std::vector<double> zeros =
        has_closed_in ? std::vector{0.5}
                      : sign_changes(segment.restrict(hazard.function), 0, {0, 1});
    bool has_pole = false;
    for (const double s : zeros) {
      std::vector<double> direction(box.size());
      for (const unsigned axis : axes)
        direction[axis] = segment.direction[axis];
      if (auto pole = pole_at(segment.at(s), direction, has_closed_in ? axes.size() : 1)) {
        has_pole = true;
        if (reports(std::move(*pole)))
          return {Truth::yes};
      }
    }
    // What cancels a zero at one point of a surface, as in sin(x)/x, does so at all.
    if (has_closed_in || (!zeros.empty() && (!has_pole || axes.size() == 1)))
      return {Truth::no};
    return {Truth::unknown, has_pole ? size_of(part) : -std::abs(function(centre_of(part)))};
  }
};

std::string flaw_text(const Flaw &flaw, const Formula &formula, const Box &box,
                      std::span<const std::string> names) {
  std::vector<std::string> coordinates;
  for (const unsigned i : formula.variables())
    if (coordinates.size() < 6)
      coordinates.push_back(
          std::format("{} = {:.6g}", names[i],
                      std::abs(flaw.point[i]) < 1e-12 * box[i].width() ? 0 : flaw.point[i]));
  return std::format("the formula {} at {}", std::isnan(flaw.value) ? "is undefined" : "has a pole",
                     joined(coordinates, ", "));
}

} // namespace

bool require_no_flaw(const Formula &formula, const Box &box, std::span<const std::string> names,
                     const FlawFilter &matters) {
  const Tape tape(formula);
  const Box inside = interior_of(box);
  const std::vector<Hazard> hazards = hazards_of(tape, inside);
  // About a tenth of a second in all.
  constexpr std::size_t max_steps = 300'000;
  bool is_settled = true;
  for (const Hazard &hazard : hazards) {
    FlawSearch search(tape, hazard, inside, matters);
    const Truth exists = search.run(
        std::clamp<std::size_t>(max_steps / (tape.steps.size() * hazards.size()), 1, 1000));
    if (exists == Truth::yes)
      throw FormulaError(flaw_text(search.flaw, formula, box, names));
    is_settled &= exists == Truth::no;
  }
  return is_settled;
}

} // namespace rhoflow
