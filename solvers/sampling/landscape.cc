#include "solvers/sampling/landscape.h"

#include "solvers/formula/gradient.h"
#include "solvers/formula/simd.h"
#include "solvers/particles/random.h"

#include <ranges>
#include <set>

namespace rhoflow {
namespace {

std::vector<Formula> gradient_then(const Formula &formula, unsigned dimension) {
  std::vector<Formula> formulas = gradient_of(formula, dimension);
  formulas.push_back(formula);
  return formulas;
}

/// The arguments of all that is not linear in the energy, those with most variables first.
std::vector<Formula> inner_functions(const Formula &energy) {
  using enum Operation;
  const Tape tape(energy);
  std::set<unsigned> arguments;
  std::vector<Formula> found;
  for (const auto &[part, operands] : tape.steps) {
    const Operation operation = part.operation();
    if (operation >= less && operation <= not_equal)
      found.push_back(part.operands()[0] - part.operands()[1]);
    else if (operation == divide)
      arguments.insert(operands[1]);
    else if (operation != negate && operation != add && operation != subtract &&
             operation != multiply)
      arguments.insert_range(std::span(operands).first(n_operands(operation)));
  }
  for (const unsigned step : arguments | std::views::reverse)
    found.push_back(tape.steps[step].formula);
  std::vector<std::pair<std::size_t, Formula>> counted;
  for (const Formula &function : found)
    if (!function.is_constant() && function.operation() != variable)
      counted.emplace_back(function.variables().size(), function);
  std::ranges::stable_sort(counted, std::greater(), [](const auto &one) { return one.first; });
  return {std::from_range, counted | std::views::values};
}

/// The first few stay as they are. The others are mirrored, shifted as a whole or scattered.
Columns scattered_around(const Columns &bases, const Box &domain, const Point &scale,
                         std::size_t n) {
  constexpr std::size_t n_kinds = 4;
  constexpr double octaves = 12;
  Columns points(bases.size(), std::vector<double>(n));
  std::vector<double> shared(n), uniform(n);
  RandomStream{}.normal(0, shared);
  for (std::size_t axis = 0; axis < bases.size(); ++axis) {
    RandomStream{}.normal(axis + 1, points[axis]);
    RandomStream{}.uniform(axis + 1, uniform);
    const Interval side = domain[axis];
    for (std::size_t i = 0; i < n; ++i) {
      const double base = bases[axis][i % bases[axis].size()];
      const double radius = scale[axis] * std::exp2(octaves * i / n);
      double &x = points[axis][i];
      if (i < n_kinds)
        x = i % 2 == 0 ? base : -base;
      else
        x = base + radius * (i % n_kinds == 0 ? shared[i] : x);
      if (!side.contains(x))
        x = side.is_bounded() ? side.at(uniform[i]) : base;
    }
  }
  return points;
}

} // namespace

std::vector<double> values_at(const Evaluator &formula, const Columns &points) {
  return formula(std::vector<Argument>(points.begin(), points.end()), points[0].size());
}

Slope::Slope(const Formula &formula, unsigned dimension)
    : dimension(dimension), evaluator(gradient_then(formula, dimension)) {}

void Slope::operator()(const Columns &points, std::vector<double> &values,
                       Columns &gradients) const {
  const std::size_t n = points[0].size();
  values.resize(n);
  gradients.resize(dimension);
  std::vector<double *> results;
  for (std::vector<double> &column : gradients) {
    column.resize(n);
    results.push_back(column.data());
  }
  results.push_back(values.data());
  evaluator(std::vector<Argument>(points.begin(), points.end()), n, results);
}

std::vector<double> descend(const Slope &slope, const Box &domain, Point steps, Columns &points) {
  static constexpr double growth = 1.5;
  // By then a step has changed a thousandfold to no avail.
  constexpr unsigned patience = 25;
  const std::size_t n = points[0].size();
  Columns now = points, gradients, lengths;
  for (const double step : steps)
    lengths.emplace_back(n, step);
  Columns last_signs(points.size(), std::vector<double>(n));
  std::vector<double> values, least(n, infinity);
  for (unsigned iteration = 0, n_idle = 0; iteration < n_descent_steps && n_idle < patience;
       ++iteration, ++n_idle) {
    slope(now, values, gradients);
    for (double &value : values)
      value = std::isfinite(value) ? value : infinity;
    for (std::size_t axis = 0; axis < now.size(); ++axis) {
      if (steps[axis] == 0)
        continue;
      simd::dispatch([n, side = domain[axis], x = now[axis].data(), best = points[axis].data(),
                      gradient = gradients[axis].data(), length = lengths[axis].data(),
                      last_sign = last_signs[axis].data(), value = values.data(),
                      record = least.data()](auto) {
#pragma omp simd
        for (std::size_t i = 0; i < n; ++i) {
          const double here = x[i], lowest = best[i];
          const bool is_lost = value[i] == infinity;
          const double sign = (gradient[i] > 0 ? 1.0 : 0.0) - (gradient[i] < 0 ? 1.0 : 0.0);
          const double turn = sign * last_sign[i];
          const double agreement = is_lost ? -1 : turn;
          const double heading = agreement < 0 ? 0 : sign;
          length[i] *= agreement < 0 ? 0.5 : (agreement > 0 ? growth : 1);
          const double ahead = here - heading * length[i];
          const double next = is_lost ? lowest : ahead;
          const double inside =
              next < side.lower ? side.lower : (next > side.upper ? side.upper : next);
          best[i] = value[i] < record[i] ? here : lowest;
          x[i] = inside;
          // A step that a wall has cut short must not grow.
          last_sign[i] = inside == next ? heading : 0;
        }
      });
    }
    for (std::size_t i = 0; i < n; ++i)
      if (values[i] < least[i])
        std::tie(least[i], n_idle) = std::pair(values[i], 0);
  }
  return least;
}

std::vector<double> reach_along(unsigned axis, const Evaluator &energy, const Box &domain,
                                const Columns &points, double scale) {
  constexpr double octaves = 128;
  constexpr int n_bisections = 20;
  const std::size_t n = points[0].size();
  const std::vector<double> levels = values_at(energy, points);
  std::vector<double> reach(n), moved(n);
  std::vector<Argument> arguments(points.begin(), points.end());
  arguments[axis] = moved;
  for (const double sign : {-1.0, 1.0}) {
    std::vector<double> distance(n, scale);
    for (int k = 1; k <= n_bisections; ++k) {
      for (std::size_t i = 0; i < n; ++i)
        moved[i] = points[axis][i] + sign * distance[i];
      const std::vector<double> values = energy(arguments, n);
      const double factor = std::exp2(std::ldexp(octaves, -k));
      for (std::size_t i = 0; i < n; ++i)
        distance[i] *= domain[axis].contains(moved[i]) && std::abs(values[i] - levels[i]) < 1
                           ? factor
                           : 1 / factor;
    }
    for (std::size_t i = 0; i < n; ++i)
      reach[i] += distance[i];
  }
  return reach;
}

std::vector<LowPoint> low_points(const Marginal &law, const Columns &bases, const Point &scale,
                                 double budget) {
  constexpr std::size_t few = 8;
  constexpr std::size_t most_inner_functions = 64;
  // A function that has no extreme leads farther than this many times the scale.
  constexpr double horizon = 1e15;
  const unsigned dimension = law.dimension();
  const Slope slope(law.energy, dimension);
  const double affordable = law.is_log_concave ? 0 : budget / (3 * n_descent_steps * slope.cost());
  Point steps = scale;
  for (double &step : steps)
    step *= 1e-3;

  Columns points =
      scattered_around(bases, law.domain, scale, std::clamp<double>(affordable, few, 128));
  const Columns few_starts = scattered_around(bases, law.domain, scale, few);
  const auto add_extremes = [&](const Formula &objective) {
    const std::vector<unsigned> used = objective.variables();
    Point used_steps(dimension);
    for (const unsigned axis : used)
      used_steps[axis] = steps[axis];
    Columns ends = few_starts;
    const auto values = descend(Slope(objective, dimension), law.domain, used_steps, ends);
    std::vector<std::size_t> kept;
    for (std::size_t i = 0; i < few; ++i) {
      const auto is_like = [&](std::size_t other) {
        return std::ranges::all_of(used, [&](unsigned axis) {
          return std::abs(ends[axis][i] - ends[axis][other]) < steps[axis];
        });
      };
      const auto is_far = [&](unsigned axis) {
        return std::abs(ends[axis][i] - bases[axis][0]) > horizon * scale[axis];
      };
      if (values[i] == infinity || std::ranges::any_of(used, is_far) ||
          std::ranges::any_of(kept, is_like) || kept.size() == few / 2)
        continue;
      kept.push_back(i);
      for (unsigned axis = 0; axis < dimension; ++axis)
        points[axis].push_back(std::ranges::binary_search(used, axis) ? ends[axis][i]
                                                                      : bases[axis][0]);
    }
  };
  if (!law.is_log_concave)
    for (const Formula &inner :
         inner_functions(law.energy) | std::views::take(static_cast<std::size_t>(std::clamp<double>(
                                           affordable / few, few / 2.0, most_inner_functions))))
      for (const Formula &objective : {inner, -inner, Formula::apply(Operation::abs, {inner})})
        add_extremes(objective);

  const std::vector<double> energies = descend(slope, law.domain, steps, points);
  std::vector<LowPoint> found;
  for (std::size_t i = 0; i < energies.size(); ++i) {
    LowPoint &low = found.emplace_back(Point(), energies[i]);
    for (const std::vector<double> &column : points)
      low.point.push_back(column[i]);
  }
  std::ranges::stable_sort(found, {}, &LowPoint::energy);
  return found;
}

Basin::Basin(const Marginal &law, const Columns &starts, double spread) {
  constexpr double budget = 5e7;
  Columns bases;
  for (const unsigned variable : law.variables)
    bases.push_back(starts[variable]);
  bottom = low_points(law, bases, Point(law.dimension(), spread), budget).front();
  for (unsigned axis = 0; axis < law.dimension(); ++axis)
    bases[axis] = {bottom.point[axis]};
  const Evaluator energy(law.energy);
  for (unsigned axis = 0; axis < law.dimension(); ++axis)
    width.push_back(reach_along(axis, energy, law.domain, bases, spread)[0]);
}

} // namespace rhoflow
