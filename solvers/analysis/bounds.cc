#include "solvers/analysis/bounds.h"

#include <numbers>
#include <ranges>

namespace rhoflow {
namespace {

using std::numbers::pi;

Interval hull(std::initializer_list<double> values) {
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); }))
    return {};
  return {std::min(values), std::max(values)};
}

Interval clamped(Interval a, double lower, double upper) {
  return {std::clamp(a.lower, lower, upper), std::clamp(a.upper, lower, upper)};
}

Interval monotone(Operation operation, Interval a) {
  return hull({compute(operation, a.lower), compute(operation, a.upper)});
}

Interval product(Interval a, Interval b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  return hull({times(a.lower, b.lower), times(a.lower, b.upper), times(a.upper, b.lower),
               times(a.upper, b.upper)});
}

Interval reciprocal(Interval a) {
  if (a.lower < 0 && a.upper > 0)
    return {};
  return {a.upper == 0 ? -infinity : 1 / a.upper, a.lower == 0 ? infinity : 1 / a.lower};
}

Interval raised(Interval base, Interval exponent) {
  const double n = exponent.lower;
  if (exponent.width() == 0 && n == std::floor(n)) {
    if (n < 0)
      return reciprocal(raised(base, {-n, -n}));
    base = std::fmod(n, 2) == 0 ? magnitude(base) : base;
    return hull({std::pow(base.lower, n), std::pow(base.upper, n)});
  }
  // A negative base has a power, of either sign, only where the exponent is whole.
  const bool either_sign = base.lower < 0 && std::ceil(exponent.lower) <= exponent.upper;
  base = either_sign ? magnitude(base) : clamped(base, 0, infinity);
  const Interval size = monotone(Operation::exp, product(exponent, monotone(Operation::log, base)));
  return {either_sign ? -size.upper : size.lower, size.upper};
}

bool meets_progression(Interval a, double start, double step) {
  return !a.is_bounded() || std::ceil((a.lower - start) / step) <= (a.upper - start) / step;
}

/// Sine or cosine, whose maximum is at `crest`.
Interval wave(Operation operation, Interval a, double crest) {
  const Interval ends = monotone(operation, a);
  return {meets_progression(a, crest + pi, 2 * pi) ? -1 : ends.lower,
          meets_progression(a, crest, 2 * pi) ? 1 : ends.upper};
}

Interval unary_bounds(Operation operation, Interval a) {
  switch (operation) {
  case Operation::abs:
    return magnitude(a);
  case Operation::cosh:
    return monotone(operation, magnitude(a));
  case Operation::sqrt:
  case Operation::log:
    return a.upper <= 0 && a.lower < 0 ? Interval() : monotone(operation, clamped(a, 0, infinity));
  case Operation::asin:
  case Operation::acos:
  case Operation::atanh:
    return magnitude(a).lower > 1 ? Interval() : monotone(operation, clamped(a, -1, 1));
  case Operation::acosh:
    return a.upper < 1 ? Interval() : monotone(operation, clamped(a, 1, infinity));
  case Operation::sin:
    return wave(operation, a, pi / 2);
  case Operation::cos:
    return wave(operation, a, 0);
  case Operation::tan:
    return meets_progression(a, pi / 2, pi) ? Interval() : monotone(operation, a);
  default:
    return monotone(operation, a);
  }
}

Interval remainder(Interval a, Interval b) {
  const Interval whole = monotone(Operation::floor, product(a, reciprocal(b)));
  if (whole.width() != 0)
    return hull({0, b.lower, b.upper});
  const Interval removed = product(b, whole);
  return hull({a.lower - removed.upper, a.upper - removed.lower});
}

Interval binary_bounds(Operation operation, Interval a, Interval b) {
  const auto corners = [&] {
    return hull({compute(operation, a.lower, b.lower), compute(operation, a.lower, b.upper),
                 compute(operation, a.upper, b.lower), compute(operation, a.upper, b.upper)});
  };
  switch (operation) {
  case Operation::add:
    return hull({a.lower + b.lower, a.upper + b.upper});
  case Operation::subtract:
    return hull({a.lower - b.upper, a.upper - b.lower});
  case Operation::multiply:
    return product(a, b);
  case Operation::divide:
    return product(a, reciprocal(b));
  case Operation::power:
    return raised(a, b);
  case Operation::mod:
    return remainder(a, b);
  case Operation::atan2:
    return a.contains(0) && b.lower <= 0 ? Interval{-pi, pi} : corners();
  case Operation::equal:
  case Operation::not_equal:
    return a.upper < b.lower || b.upper < a.lower || a.width() + b.width() == 0 ? corners()
                                                                                : Interval{0, 1};
  default:
    return corners();
  }
}

Interval choice(Interval condition, Interval then, Interval otherwise) {
  if (!condition.contains(0))
    return then;
  if (condition.width() == 0)
    return otherwise;
  return hull({then.lower, then.upper, otherwise.lower, otherwise.upper});
}

} // namespace

std::vector<Interval> step_bounds(const Tape &tape, std::span<const Interval> box) {
  return tape.fold_steps<Interval>([&](const Formula &part, const Interval &a, const Interval &b,
                                       const Interval &c) {
    const Operation operation = part.operation();
    if (operation == Operation::constant)
      return hull({part.constant_value()});
    if (operation == Operation::variable)
      return box[part.variable_index()];
    if (operation == Operation::select)
      return choice(a, b, c);
    if (operation == Operation::multiply && &a == &b)
      return product(magnitude(a), magnitude(a));
    return n_operands(operation) == 1 ? unary_bounds(operation, a) : binary_bounds(operation, a, b);
  });
}

Interval bounds(const Tape &tape, std::span<const Interval> box) {
  return step_bounds(tape, box)[tape.results.front()];
}

std::vector<double> centre_of(std::span<const Interval> box) {
  return {std::from_range, box | std::views::transform(&Interval::centre)};
}

} // namespace rhoflow
