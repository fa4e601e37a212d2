#include "solvers/fokker_planck/continuum.h"

#include <format>

namespace rhoflow::conforming {

Continuum continuum_of(const Model &model, const Start & /*start*/) {
  return {model.problem.n_eigenvalues > 0 ? continuum_edge(model) : infinity};
}

void settle_continuum(const Model &model, Task task, double diffusivity, std::size_t n_found,
                      const WideSolver &solve_wide, Results &results, Observer &observer) {
  const double edge = task.continuum.edge;
  if (edge > 0) {
    FokkerPlanckProblem rest = model.problem;
    rest.n_eigenvalues -= n_found;
    const Model narrowed(rest);
    task.continuum.is_approached = true;
    task.wants_densities = false;
    const double tolerance = std::max(model.problem.tolerance.value, least_tolerance);
    const double width = 40 * std::sqrt(diffusivity / (tolerance * edge));
    const Refined wide = solve_wide(narrowed, task, width);
    const auto first = results.estimates.end() - model.problem.n_eigenvalues;
    for (std::size_t k = 0; wide.has_estimates && k < wide.solution->modes.size(); ++k) {
      Estimate &estimate = first[n_found++];
      estimate.value = wide.results.estimates[k].value;
      estimate.error = wide.results.estimates[k].error;
      estimate.allowed = wide.results.estimates[k].allowed;
    }
    for (Estimate &estimate : std::span(first + n_found, results.estimates.end()))
      estimate.error = edge * (wide.has_estimates ? 0.5 * tolerance : 0.1);
    if (!results.shortfall)
      results.shortfall = wide.results.shortfall;
  }
  if (n_found < model.problem.n_eigenvalues)
    observer.note(std::format(
        "The spectrum is continuous from {:.9g}: eigenvalue_{}{} is that edge.", edge, n_found + 1,
        n_found + 1 < model.problem.n_eigenvalues ? ", like the later ones," : ""));
}

} // namespace rhoflow::conforming
