#include "solvers/fokker_planck/continuum.h"

#include "solvers/analysis/bounds.h"
#include "solvers/fokker_planck/far_field.h"

#include <format>

namespace rhoflow::conforming {
namespace {

/// The first search stays this share of the edge below it.
constexpr double unsearched_share = 0.1;

bool has_unbounded_diffusion(const Model &model) {
  return std::ranges::any_of(model.problem.diffusion, [&](const Formula &entry) {
    return !bounds(Tape(entry), model.domain).is_bounded();
  });
}

/// The last `count` eigenvalues alone, on a wide box.
Refined solve_again(const Model &model, Task task, unsigned count, double width,
                    const WideSolver &solve_wide) {
  FokkerPlanckProblem rest = model.problem;
  rest.n_eigenvalues = count;
  task.wants_densities = false;
  const Model narrowed(rest);
  Refined wide = solve_wide(narrowed, task, width);
  if (wide.has_estimates)
    wide.results.estimates.resize(wide.solution->modes.size());
  else
    wide.results.estimates.clear();
  wide.solution.reset();
  return wide;
}

/// A mode of a continuum lies about c / width² above the edge, while one that decays does not feel
/// the box. So the change in a box twice as wide is three times the error that is left.
void compare_boxes(const Level &level, const Task &task, const WideSolver &solve_wide,
                   Results &results) {
  const Model &model = level.model;
  const unsigned count = model.problem.n_eigenvalues;
  double width = 0;
  for (unsigned d = 0; d < model.dim; ++d)
    width = std::max(width, model.domain[d].is_bounded() ? 0 : 2 * level.box[d].width());
  const auto wide = solve_again(model, task, count, width, solve_wide).results.estimates;
  const std::size_t first = results.estimates.size() - count;
  results.estimates.resize(first + wide.size());
  std::size_t n_settled = wide.size();
  for (std::size_t k = wide.size(); k-- > 0;) {
    Estimate &estimate = results.estimates[first + k];
    const double change = std::abs(estimate.value - wide[k].value);
    const bool has_moved = change > estimate.error + wide[k].error;
    estimate = wide[k];
    estimate.error += (has_moved ? 2 : 0) * change;
    n_settled = estimate.meets_tolerance() ? n_settled : k;
  }
  if (n_settled < count && !results.shortfall)
    results.shortfall =
        std::format("eigenvalue_{} depends on where the domain is cut off, so the spectrum may be "
                    "continuous there",
                    n_settled + 1);
}

} // namespace

Continuum continuum_of(const Model &model, const Start &start) {
  if (model.problem.n_eigenvalues == 0 || std::ranges::all_of(model.domain, &Interval::is_bounded))
    return {};
  if (model.dim == 1)
    return continuum_on_line(model);
  if (model.is_gradient_flow)
    return continuum_of_gradient(model);
  double length = 0;
  for (const Interval &side : Scout(model, start).working_box({}, 0, false))
    length = std::max(length, magnitude(side).upper);
  return {infinity,
          confines_strongly(model, length) ? Continuum::Kind::known : Continuum::Kind::undecided};
}

void settle_continuum(Task task, double diffusivity, const WideSolver &solve_wide, Refined &refined,
                      Observer &observer) {
  const Level &level = *refined.solution->level;
  const Model &model = level.model;
  const unsigned count = model.problem.n_eigenvalues;
  const auto [edge, kind, is_approached] = task.continuum;
  Results &results = refined.results;
  if (kind == Continuum::Kind::undecided)
    return compare_boxes(level, task, solve_wide, results);
  std::size_t n_found = refined.solution->modes.size();
  if (n_found == count)
    return;
  const auto rates = std::span(results.estimates).last(count);
  double error = unsearched_share * edge;
  std::optional<std::string> shortfall;
  if (kind == Continuum::Kind::estimated)
    shortfall =
        std::format("the spectrum is continuous from about {:.3g}, but the drift has no limit "
                    "far away, so rates near that edge are known only roughly",
                    edge);
  else if (edge > 0 && has_unbounded_diffusion(model))
    shortfall = std::format("the spectrum is continuous from {:.3g}, and under a diffusion that "
                            "grows no box is wide enough to tell the rates near that edge",
                            edge);
  else if (edge > 0) {
    // In so wide a box, any rate that it hides lies within the tolerance of the edge.
    const double tolerance = std::max(model.problem.tolerance.value, least_tolerance);
    task.continuum.is_approached = true;
    const Refined wide = solve_again(model, task, count - n_found,
                                     40 * std::sqrt(diffusivity / (tolerance * edge)), solve_wide);
    for (const Estimate &found : wide.results.estimates) {
      Estimate &estimate = rates[n_found++];
      std::tie(estimate.value, estimate.error, estimate.allowed) =
          std::tie(found.value, found.error, found.allowed);
    }
    error = wide.has_estimates ? 0.5 * tolerance * edge : error;
    shortfall = wide.results.shortfall;
  }
  for (Estimate &estimate : rates.subspan(n_found))
    estimate.error = error;
  results.shortfall = results.shortfall ? results.shortfall : shortfall;
  if (n_found < count)
    observer.note(
        std::format("The spectrum is continuous from {:.9g}: eigenvalue_{}{} is that edge.", edge,
                    n_found + 1, n_found + 1 < count ? ", like the later ones," : ""));
}

} // namespace rhoflow::conforming
