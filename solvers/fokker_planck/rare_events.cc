#include "solvers/fokker_planck/rare_events.h"

#include "solvers/fokker_planck/comparison.h"

#include <format>
#include <ranges>

namespace rhoflow::conforming {
namespace {

/// A few tenths of a second.
constexpr double sharpening_work = 3e8;
/// More digits would cost a deep tail much more than they cost the bulk.
constexpr double sharpest_tolerance = 1e-5;
/// Finer meshes and a wider box take at least this many times the work of an ordinary solve.
constexpr double least_effort = 5;

/// The problem of these results alone, all at one time. Also gives their names in it.
std::pair<FokkerPlanckProblem, std::vector<std::string>>
problem_of(const FokkerPlanckProblem &whole, std::span<const Reading> rare) {
  FokkerPlanckProblem problem = whole;
  problem.output_times = {rare.front().time};
  problem.n_eigenvalues = 0;
  problem.observables = {};
  problem.tolerance.value = std::max(problem.tolerance.value, sharpest_tolerance);
  std::vector<std::string> names;
  const auto &[averages, probes] = whole.observables;
  for (const Reading &reading : rare) {
    const auto average = std::ranges::find(averages, reading.quantity, &Average::name);
    if (average != averages.end()) {
      names.push_back(problem.observables.averages.emplace_back(*average).name);
      continue;
    }
    const std::size_t number = std::stoul(reading.quantity.substr(reading.quantity.find('_') + 1));
    problem.observables.probes.push_back(probes[number - 1]);
    names.push_back(std::format("density_{}", problem.observables.probes.size()));
  }
  return {std::move(problem), std::move(names)};
}

Results solve_relatively(const FokkerPlanckProblem &problem, Budget &budget) {
  const Model model(problem);
  const Start start(model);
  const Scout scout(model, start, Rarity::relative);
  Observer silent;
  return refine_to_tolerance(model, {start, scout.watch_time}, scout.first_mesh(), budget, silent,
                             Rarity::relative)
      .results;
}

} // namespace

void sharpen_rare_results(const Model &model, Refined &refined) {
  const Discretization &fixed = model.problem.discretization;
  if (refined.results.shortfall || fixed.degree || !fixed.cells.empty())
    return;
  std::vector<Reading> rare;
  std::ranges::copy_if(refined.solution->readings, std::back_inserter(rare), &Reading::is_lost);
  const Team::Scope by_itself(Team::alone());
  Budget budget(sharpening_work);
  const auto are_simultaneous = [](const Reading &a, const Reading &b) { return a.time == b.time; };
  // Later results are the less rare, and the more likely to be within reach.
  for (const auto group : rare | std::views::chunk_by(are_simultaneous) | std::views::reverse) {
    if (budget.left() < least_effort * refined.work / model.problem.output_times.size())
      return;
    const auto [problem, names] = problem_of(model.problem, group);
    Results sharper;
    try {
      sharper = solve_relatively(problem, budget);
    } catch (const std::runtime_error &) {
      continue; // The formulas fail farther out, which the results that stand do not depend on.
    }
    for (const auto &[reading, name] : std::views::zip(group, names)) {
      const Estimate *const found = sharper.find(name, reading.time);
      Estimate &estimate = *std::ranges::find_if(refined.results.estimates, [&](const auto &one) {
        return one.time == reading.time && one.quantity == reading.quantity;
      });
      if (found && found->error < std::min(estimate.error, 0.1 * std::abs(found->value)))
        std::tie(estimate.value, estimate.error) = std::pair(found->value, found->error);
    }
  }
}

} // namespace rhoflow::conforming
