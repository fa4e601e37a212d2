#include "solvers/particles/network_sight.h"

#include "solvers/analysis/features.h"
#include "solvers/analysis/weighted_cover.h"

#include <boost/math/statistics/univariate_statistics.hpp>

#include <numeric>

namespace rhoflow {
namespace {

using boost::math::statistics::mean_and_sample_variance;

/// The mean of independent terms, and the variance of that mean.
std::pair<double, double> mean_with_variance(const std::vector<double> &terms) {
  const auto [mean, variance] = mean_and_sample_variance(terms);
  return {mean, variance / terms.size()};
}

/// Proposals under interval bounds have bounded weights, so they overlook no spike.
std::pair<double, double> sampled_integral(const Formula &formula, const Box &domain) {
  constexpr std::size_t n_repeats = 16;
  constexpr std::size_t n_proposals = 1 << 16;
  const DensitySampler sampler(formula, domain);
  std::vector<double> integrals(n_repeats);
  for (std::size_t k = 0; k < n_repeats; ++k)
    integrals[k] = sampler.integral({0, k, 0}, n_proposals);
  return mean_with_variance(integrals);
}

} // namespace

bool examples_show_task(const NetworkSource &source, const NetworkGroup &group) {
  constexpr std::size_t n_batches = 32;
  constexpr double n_standard_errors = 2.5;
  const auto *task = std::get_if<TargetFunction>(&source.problem.task);
  if (!task)
    return true;
  // With more than two inputs the examples are independent draws, which follow any density.
  const std::size_t n_inputs = task->box.size();
  const double n_gaps = n_inputs > 2 ? 16 : std::pow(group.batch_size, 1.0 / n_inputs) / 4;
  const Box hull = cover_density(task->density, task->box, 1e-12).hull;
  const Features features(n_inputs > 2 ? task->target : task->target + task->density, hull, n_gaps);
  const bool is_bounded = bounds(Tape(task->target), hull).is_bounded();
  if (features.is_empty() && is_bounded)
    return true;

  std::vector<double> squares(n_batches);
  for (std::size_t k = 0; k < n_batches; ++k) {
    const Batch batch = source.examples_for(group, k);
    for (std::size_t q = 0; q < batch.size(); ++q)
      squares[k] += batch.weights[q] * batch.targets[q] * batch.targets[q];
  }
  const auto [seen, seen_variance] = mean_with_variance(squares);
  try {
    const auto [mass, mass_variance] = sampled_integral(task->density, task->box);
    const auto [integral, variance] =
        sampled_integral(task->density * (task->target * task->target), task->box);
    const double error =
        std::sqrt(seen_variance + (variance + seen * seen * mass_variance) / (mass * mass));
    return std::abs(seen - integral / mass) <= n_standard_errors * error + 1e-12 * seen;
  } catch (const FormulaError &) {
    return false; // No bound holds, as at a pole.
  }
}

void UnitSpread::merge(const UnitSpread &other) {
  std::ranges::transform(lowest, other.lowest, lowest.begin(), std::ranges::min);
  std::ranges::transform(highest, other.highest, highest.begin(), std::ranges::max);
  std::ranges::transform(squared_deviations, other.squared_deviations, squared_deviations.begin(),
                         std::plus());
  n_units += other.n_units;
}

UnitSpread spread_of_units(const NetworkFormulas &formulas, const Columns &units) {
  const std::size_t n = units.front().size();
  UnitSpread spread{.lowest = {}, .highest = {}, .squared_deviations = {}, .n_units = 1.0 * n};
  for (const std::vector<double> &column : units) {
    spread.lowest.push_back(std::ranges::fold_left(column, infinity, std::ranges::min));
    spread.highest.push_back(std::ranges::fold_left(column, -infinity, std::ranges::max));
  }
  const std::vector<Argument> arguments(units.begin(), units.end());
  for (const Evaluator &average : formulas.averages)
    spread.squared_deviations.push_back(
        n > 1 ? n * boost::math::statistics::variance(average(arguments, n)) : 0);
  return spread;
}

bool units_show_average(const MeanFieldProblem &problem, std::size_t average,
                        const UnitSpread &spread) {
  // A mean is near enough normal if this many units share in it.
  constexpr double enough_units = 20;
  constexpr double n_gaps = 16;
  const Formula &formula = problem.observables.averages[average].formula;
  Box hull = problem.domain;
  for (unsigned axis = 0; axis < hull.size(); ++axis)
    if (!problem.is_periodic(axis))
      hull[axis] = {spread.lowest[axis], spread.highest[axis]};
  const Tape tape(formula);
  const double squares = spread.squared_deviations[average];
  const Box searched = stretched(hull, 2, problem.domain);
  const Interval range = bounds(tape, searched);
  const Tape centred(formula - tape(centre_of(hull)));
  if (formula.is_constant() ||
      (Features(formula, searched, n_gaps).is_empty() &&
       !grows_beyond(centred, hull, std::sqrt(squares / spread.n_units), problem.domain)))
    return true;
  // One unit can move the sum by the range, and the sum's variance is `squares`.
  return squares > 0 && squares >= enough_units * range.width() * range.width();
}

} // namespace rhoflow
