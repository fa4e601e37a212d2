#include "solvers/analysis/layers.h"

#include "solvers/analysis/bounds.h"
#include "solvers/analysis/completed_squares.h"
#include "solvers/analysis/switches.h"

#include <ranges>

namespace rhoflow {
namespace {

constexpr std::size_t max_boxes_a_layer = 20'000;

/// How a function depends on its argument u.
struct Profile {
  Formula argument;
  Interval core; ///< Where it does most of its changing.
  /// Nodes see the core if u changes by at most this much from one to the next.
  double visible_step;
  /// Beyond the outer ones it is as simple as a constant or an exponential, to round-off.
  std::vector<double> levels;
};

/// A step that is over to round-off at |u| = 19 `width`, as that of tanh(u / width) is.
Profile step_profile(const Formula &argument, double width) {
  return {argument, {-width, width}, 4 * width, {-19 * width, -3 * width, 3 * width, 19 * width}};
}

/// exp(u) falls to round-off within 36 of its top.
Profile exponential_profile(const Formula &exponent, double top) {
  return {exponent, {top - 2, top + 2}, 16, {top - 36, top - 14, top - 5, top + 5}};
}

/// Bounds on a concave quadratic are tight only as a sum of squares.
Formula squares_completed(const Formula &exponent) {
  const Formula power = with_completed_squares(Formula::apply(Operation::exp, {exponent}));
  return power.operation() == Operation::exp ? power.operands()[0] : exponent;
}

class LayerSearch {
public:
  LayerSearch(const Box &box, std::span<const double> spacing) : box(box), spacing(spacing) {}

  void add(const Formula &part, Interval first, Interval second) {
    using enum Operation;
    const auto operands = part.operands();
    switch (part.operation()) {
    case tanh:
    case sinh:
    case cosh:
      return add_profile(step_profile(operands[0], 1), first);
    case erf:
    case erfc:
      return add_profile(step_profile(operands[0], 0.6), first);
    case sigmoid:
    case softplus:
      return add_profile(step_profile(operands[0], 2), first);
    case exp:
      return add_exponential(operands[0], first);
    case atan:
    case asinh:
      return add_dip(1 + operands[0] * operands[0]);
    case sqrt:
    case log:
      return add_dip(operands[0]);
    case divide:
      return add_dip(operands[1]);
    case power:
      return add_power(operands[0], operands[1], magnitude(first), second);
    default:
      return;
    }
  }

  Layers layers;

private:
  const Box &box;
  std::span<const double> spacing;

  bool is_sought(const Formula &argument) const {
    return !argument.is_constant() && std::ranges::any_of(argument.variables(), [&](unsigned axis) {
      return spacing[axis] > 0;
    });
  }

  Box widened(Box part) const {
    for (auto &&[side, whole, step] : std::views::zip(part, box, spacing))
      side = {std::max(side.lower - step, whole.lower), std::min(side.upper + step, whole.upper)};
    return part;
  }

  /// The range of the values at a point and at the nodes beside it.
  Interval range_around(const Tape &tape, std::vector<double> point,
                        std::span<const unsigned> axes) const {
    Interval range = Interval::empty();
    range.include(tape(point));
    for (const unsigned axis : axes) {
      const double middle = point[axis];
      for (const double step : {-spacing[axis], spacing[axis]}) {
        point[axis] = std::clamp(middle + step, box[axis].lower, box[axis].upper);
        range.include(tape(point));
      }
      point[axis] = middle;
    }
    return range;
  }

  void keep(const Formula &argument, const Tape &tape, std::vector<double> levels) {
    // Where the argument is small in the middle, as in a dip, the inside counts too.
    const Interval values{levels.front() > 0 ? 0 : levels.front(), levels.back()};
    if (auto hull = hull_where(tape, box, values))
      layers.found.emplace_back(argument, std::move(levels), std::move(*hull));
  }

  /// Seeks a point of the core from which the next node is too far.
  void add_profile(const Profile &profile, Interval range) {
    if (range.width() <= 2 * profile.visible_step || !is_sought(profile.argument))
      return;
    const Tape tape(profile.argument);
    const std::vector<unsigned> axes = profile.argument.variables();
    const Interval core = profile.core;
    Formula step;
    for (const unsigned axis : axes)
      step = step +
             spacing[axis] * Formula::apply(Operation::abs, {profile.argument.derivative(axis)});
    const Tape step_tape(step);
    const Truth is_missed =
        search(box, axes, max_boxes_a_layer, [&](const Box &part) -> Examination {
          const Interval inside = bounds(tape, part);
          if (inside.lower > core.upper || inside.upper < core.lower ||
              bounds(step_tape, widened(part)).upper <= 2 * profile.visible_step ||
              bounds(tape, widened(part)).width() <= 4 * profile.visible_step)
            return {Truth::no};
          const std::vector<double> middle = centre_of(part);
          const double value = tape(middle);
          const bool is_tame = inside.width() <= profile.visible_step;
          if (!core.contains(value) && !is_tame)
            return {Truth::unknown, -std::abs(value - core.centre())};
          if (range_around(tape, middle, axes).width() > 2 * profile.visible_step)
            return {Truth::yes};
          // Bounds that stay wide as the part shrinks come from a jump, which is a switch.
          const bool is_small = std::ranges::all_of(axes, [&](unsigned axis) {
            return part[axis].width() <= (spacing[axis] > 0 ? spacing[axis] : infinity);
          });
          return {is_tame || is_small ? Truth::no : Truth::unknown};
        });
    if (is_missed == Truth::yes)
      keep(profile.argument, tape, profile.levels);
    layers.is_complete &= is_missed != Truth::unknown;
  }

  void add_exponential(const Formula &exponent, Interval range) {
    constexpr double underflow = -700;
    if (range.upper < underflow || !(range.width() > 1) || !is_sought(exponent))
      return;
    const Formula squares = squares_completed(exponent);
    const Tape negated(-squares);
    const double top = -minimum_of(negated, box, 200, [](Interval least) {
                          return least.upper <= 0 || least.width() < 1;
                        }).value.lower;
    if (top > underflow)
      add_profile(exponential_profile(squares, std::min(top, 0.0)), range);
  }

  /// A high power is an exponential, and one that is negative or fractional has a dip.
  void add_power(const Formula &base, const Formula &exponent, Interval size, Interval power) {
    constexpr double highest_tame_power = 16;
    if (magnitude(power).upper > highest_tame_power || !exponent.is_constant()) {
      const Formula logarithm =
          exponent * Formula::apply(Operation::log, {Formula::apply(Operation::abs, {base})});
      if (!logarithm.is_constant() && size.upper > 0)
        add_exponential(logarithm, bounds(Tape(logarithm), box));
    }
    if (power.lower < 0 || power.lower != std::floor(power.lower))
      add_dip(base);
  }

  /// A divisor, or what stands under a root or a logarithm, that comes close to zero. Its effect
  /// falls off like a power, so the levels are geometric, up to the size that nodes see.
  void add_dip(const Formula &divisor) {
    using enum Operation;
    constexpr double ratio = 16;
    const Operation operation = divisor.operation();
    if (divisor.is_constant())
      return;
    if (operation == multiply || operation == negate || operation == sqrt) {
      for (const Formula &factor : divisor.operands())
        add_dip(factor);
      return;
    }
    if (operation == divide || operation == power)
      return add_dip(divisor.operands()[0]);
    if (operation == exp || operation == cosh || !is_sought(divisor))
      return;
    const Formula positive =
        -squares_completed(Tape(divisor)(centre_of(box)) < 0 ? divisor : -divisor);
    const Tape tape(positive);
    const Interval range = bounds(tape, box);
    if (range.upper <= ratio * range.lower)
      return;
    // Where it reaches zero there is a cone, a cusp or a pole, which has no width.
    const auto [least, point] = minimum_of(tape, box, 600, [](Interval value) {
      return value.upper <= 0 || value.upper < 2 * value.lower;
    });
    if (!(least.lower > 0))
      return;
    const double visible = range_around(tape, point, positive.variables()).upper;
    std::vector<double> levels;
    // Dips that are deeper than round-off are no different from those that reach zero.
    if (visible > ratio * least.upper && least.upper > 1e-28 * visible)
      for (double level = 4 * least.upper; level < ratio * visible && level < infinity;
           level *= ratio)
        levels.push_back(level);
    if (!levels.empty())
      keep(positive, tape, std::move(levels));
  }
};

} // namespace

std::vector<Formula> Layer::level_sets() const {
  return {std::from_range,
          levels | std::views::transform([&](double level) { return argument - level; })};
}

std::vector<double> node_spacing(const Box &box) {
  constexpr double n_nodes = 32;
  return {std::from_range,
          box | std::views::transform([](Interval side) { return side.width() / n_nodes; })};
}

Layers find_layers(std::span<const Formula> formulas, const Box &box,
                   std::span<const double> spacing) {
  const Tape tape(formulas);
  const std::vector<Interval> ranges = step_bounds(tape, box);
  LayerSearch search(box, spacing);
  for (const auto &[part, operands] : tape.steps)
    search.add(part, ranges[operands[0]], ranges[operands[1]]);
  return std::move(search.layers);
}

std::vector<double> layer_positions(std::span<const Layer> layers, unsigned variable,
                                    Interval range) {
  std::vector<double> positions;
  for (const Layer &layer : layers)
    if (layer.argument.variables() == std::vector{variable})
      for (const Formula &level_set : layer.level_sets())
        positions.append_range(sign_changes(level_set, variable, range));
  std::ranges::sort(positions);
  positions.erase(std::ranges::unique(positions).begin(), positions.end());
  return positions;
}

} // namespace rhoflow
