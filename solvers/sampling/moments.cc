#include "solvers/sampling/moments.h"

#include "solvers/analysis/bounds.h"
#include "solvers/analysis/switches.h"

#include <ranges>

namespace rhoflow {
namespace {

/// Additions: a thirtieth of the chains' usual work.
constexpr double moment_budget = 5e8;
/// The distances on a path, as powers of 2.
constexpr std::array octaves{0,  1,  2,  3,  4,  5,  6,  7,  8,   9,   10,  11, 14,
                             18, 24, 30, 36, 44, 52, 64, 80, 100, 128, 160, 200};
/// Farther out, round-off hides how the other variables follow.
constexpr int last_linked_octave = 36;
/// A density this far below its top is lost in round-off.
constexpr double round_off_rise = 36;

/// log |formula|, in a form that does not overflow with the formula.
Formula log_size_of(const Formula &formula) {
  using enum Operation;
  const auto operands = formula.operands();
  switch (formula.operation()) {
  case exp:
    return operands[0];
  case negate:
  case abs:
    return log_size_of(operands[0]);
  case multiply:
    return log_size_of(operands[0]) + log_size_of(operands[1]);
  case divide:
    return log_size_of(operands[0]) - log_size_of(operands[1]);
  case power:
    return operands[1] * log_size_of(operands[0]);
  default:
    return Formula::apply(log, {Formula::apply(abs, {formula})});
  }
}

/// Functions that change sign where `formula` vanishes.
void collect_roots(const Formula &formula, std::vector<Formula> &roots) {
  using enum Operation;
  const Operation operation = formula.operation();
  if (operation == multiply || operation == negate || operation == abs || operation == sqrt)
    for (const Formula &factor : formula.operands())
      collect_roots(factor, roots);
  else if (operation == power || operation == divide)
    collect_roots(formula.operands()[0], roots);
  else if (formula.variables().size() == 1)
    roots.push_back(formula);
}

/// Functions of one variable at whose sign changes `formula` may have a pole.
std::vector<Formula> pole_functions(const Formula &formula) {
  using enum Operation;
  std::vector<Formula> roots;
  for (const auto &step : Tape(formula).steps) {
    const auto operands = step.formula.operands();
    const Operation operation = step.formula.operation();
    if (operation == divide)
      collect_roots(operands[1], roots);
    else if (operation == power && !(operands[1].is_constant() && operands[1].constant_value() > 0))
      collect_roots(operands[0], roots);
    else if (operation == tan)
      collect_roots(Formula::apply(cos, {operands[0]}), roots);
  }
  return roots;
}

} // namespace

MomentAnalysis::MomentAnalysis(const Separation &separation, const Columns &starts, double spread)
    : separation(separation), starts(starts), spread(spread) {
  for (const Interval side : separation.target.domain) {
    const double fraction = 0.3 + 0.1 * std::sin(ordinary.size() + 1);
    const double start = starts[ordinary.size()][0];
    ordinary.push_back(side.is_bounded()                          ? side.at(fraction)
                       : side.contains(start + fraction * spread) ? start + fraction * spread
                                                                  : start - fraction * spread);
  }
}

const MomentAnalysis::Part &MomentAnalysis::part_numbered(unsigned number) {
  if (!parts.contains(number)) {
    const Marginal law = separation.marginal(std::array{number});
    parts.emplace(number, Part{law, Basin(law, starts, spread), Slope(law.energy, law.dimension()),
                               Evaluator(law.energy)});
    work += (law.is_log_concave ? 16 : 128) * n_descent_steps * parts.at(number).slope.cost();
  }
  return parts.at(number);
}

/// The path moves in `direction` towards `end`, which may be infinite.
const MomentAnalysis::Path &MomentAnalysis::path_to(unsigned number, unsigned axis, double end,
                                                    double direction) {
  const auto [entry, is_new] = paths.try_emplace({number, axis, end, direction});
  Path &path = entry->second;
  if (!is_new)
    return path;
  const auto &[law, basin, slope, energy] = part_numbered(number);
  Point steps = basin.width;
  for (double &step : steps)
    step = std::max(step, spread);
  path.points.resize(law.dimension());
  for (const int octave : octaves) {
    const double distance = std::ldexp(steps[axis], std::isinf(end) ? octave : -octave);
    const double x = std::isinf(end) ? basin.bottom.point[axis] + direction * distance
                                     : end - direction * distance;
    if (!law.domain[axis].contains(x) || (std::isfinite(end) && distance < 1e-12 * std::abs(end)) ||
        (law.dimension() > 1 && octave > last_linked_octave))
      continue;
    for (unsigned other = 0; other < law.dimension(); ++other)
      path.points[other].push_back(other == axis ? x : basin.bottom.point[other]);
    path.log_volume.push_back(std::log(distance));
  }
  if (path.log_volume.empty())
    return path;
  steps[axis] = 0;
  path.rise = law.dimension() > 1 ? descend(slope, law.domain, steps, path.points)
                                  : values_at(energy, path.points);
  for (double &rise : path.rise)
    rise -= basin.bottom.energy;

  // The function is taken off the ridge, on which it may vanish.
  const Columns ridge = path.points;
  for (unsigned other = 0; other < law.dimension(); ++other) {
    if (other == axis)
      continue;
    const auto reach = reach_along(other, energy, law.domain, ridge, steps[other]);
    for (std::size_t k = 0; k < reach.size(); ++k) {
      path.log_volume[k] += std::log(reach[k]);
      const double offset = (0.2 + 0.1 * std::sin(other)) * reach[k];
      double &x = path.points[other][k];
      x += law.domain[other].contains(x + offset) ? offset : -offset;
    }
  }
  if (law.dimension() > 1)
    work += path.rise.size() *
            (n_descent_steps * slope.cost() + 40.0 * law.dimension() * energy.cost());
  return path;
}

bool MomentAnalysis::diverges(const Path &path, const std::vector<double> &log_size, double power) {
  constexpr std::size_t n_last = 3;
  // The mass may fall by this much over the outer half of the path, and count as level.
  constexpr double level = 0.05;
  // An energy that ends before this many octaves has a wall there; later it has overflowed.
  constexpr double overflow_octaves = 60;
  std::vector<double> log_masses;
  for (std::size_t k = 0; k < log_size.size(); ++k) {
    const double exponent = power * log_size[k] - path.rise[k];
    if (!std::isfinite(path.rise[k]) &&
        std::abs(path.log_volume[k] - path.log_volume[0]) < overflow_octaves * std::log(2))
      return false;
    const bool has_cancelled = path.rise[k] > 1e11 && std::abs(exponent) < 1e-9 * path.rise[k];
    if (!std::isfinite(path.rise[k]) || !(exponent < infinity) || has_cancelled)
      break;
    log_masses.push_back(exponent + path.log_volume[k]);
  }
  const std::size_t n = log_masses.size();
  if (n <= 2 * n_last)
    return false;
  const std::span all(log_masses);
  const double last = std::ranges::min(all.last(n_last));
  return last > std::ranges::max(all.first(n - n_last).subspan(n / 2)) - level &&
         all.back() > std::ranges::max(all) - round_off_rise;
}

Divergence MomentAnalysis::divergence_of(const Formula &function) {
  constexpr std::size_t most_poles = 8;
  if (bounds(Tape(function), separation.target.domain).is_bounded())
    return Divergence::none;
  const Evaluator log_size(log_size_of(function));
  const std::vector<Formula> roots = pole_functions(function);
  const std::vector<unsigned> used = function.variables();
  std::vector<unsigned> numbers = separation.parts_under(function);
  // Heavy tails are likelier in the parts that are not log-concave.
  std::ranges::stable_partition(numbers,
                                [&](unsigned part) { return !separation.is_log_concave(part); });
  Divergence found = Divergence::none;
  for (const unsigned number : numbers) {
    if (work > moment_budget && !parts.contains(number))
      break;
    const Part &part = part_numbered(number);
    std::vector<unsigned> axes(std::from_range, std::views::iota(0U, part.law.dimension()));
    std::ranges::stable_partition(axes, [&](unsigned axis) {
      return std::ranges::binary_search(used, part.law.variables[axis]);
    });
    for (const unsigned axis : axes) {
      const Interval side = part.law.domain[axis];
      const double centre = part.basin.bottom.point[axis];
      const double reach = 1e3 * std::max(spread, part.basin.width[axis]);
      std::vector<double> poles;
      for (const Formula &root : roots)
        if (root.depends_on(part.law.variables[axis]))
          poles.append_range(sign_changes(
              root, part.law.variables[axis],
              {std::max(side.lower, centre - reach), std::min(side.upper, centre + reach)}));
      std::ranges::sort(poles, {}, [&](double x) { return std::abs(x - centre); });
      std::vector<std::pair<double, double>> ends{{side.lower, -1}, {side.upper, 1}};
      for (const double pole : poles | std::views::take(most_poles))
        for (const double direction : {-1, 1})
          ends.emplace_back(std::abs(pole) < 1e-25 * reach ? 0 : pole, direction);

      for (const auto &[end, direction] : ends) {
        if (work > moment_budget && axis != axes[0] &&
            !paths.contains({number, axis, end, direction}))
          continue;
        const Path &path = path_to(number, axis, end, direction);
        // A pole counts where the law has mass, and a path to infinity if it has left the bulk.
        if (path.rise.empty() || (std::isfinite(end) ? std::ranges::min(path.rise) > round_off_rise
                                                     : path.rise.back() < 10))
          continue;
        std::vector<Argument> arguments(ordinary.begin(), ordinary.end());
        for (unsigned k = 0; k < part.law.dimension(); ++k)
          arguments[part.law.variables[k]] = path.points[k];
        const std::vector<double> sizes = log_size(arguments, path.rise.size());
        work += sizes.size() * log_size.cost() + ordinary.size();
        if (diverges(path, sizes, 1))
          return Divergence::mean;
        if (diverges(path, sizes, 2))
          found = Divergence::variance;
      }
    }
  }
  return found;
}

} // namespace rhoflow
