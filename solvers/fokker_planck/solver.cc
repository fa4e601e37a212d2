#include "solvers/fokker_planck/solver.h"

#include "solvers/fokker_planck/fields.h"
#include "solvers/fokker_planck/refinement.h"
#include "solvers/formula/switches.h"
#include "solvers/problem/input_error.h"

#include <fmt/format.h>

#include <numbers>
#include <numeric>

namespace rhoflow {
namespace {

using namespace conforming;

/// About two minutes on a laptop.
constexpr double work_limit = 1.2e11;

template <class Action>
auto blaming_geometry(const FokkerPlanckProblem &problem, const Action &action) {
  try {
    return action();
  } catch (const MeshError &error) {
    throw InputError(problem.mesh ? keys::mesh_file : keys::potential, error.what());
  }
}

FittedMesh first_mesh(const Model &model, const Scout &scout, double least_width,
                      Observer &observer) {
  const PhaseTimer timer(observer, "meshing");
  if (model.problem.mesh)
    return {model.all_formulas(), *model.problem.mesh};
  return {model.all_formulas(), scout.plan(first_degree(model, true), least_width)};
}

/// Rates that were not found well below the continuous spectrum are sought again, in a box so wide
/// that any which it hides lie within the tolerance of the edge.
void settle_continuum(const Model &model, const Scout &scout, Task task, Results &results,
                      std::size_t n_found, Observer &observer) {
  const double edge = task.continuum.edge;
  if (edge > 0) {
    task.continuum.is_approached = true;
    task.wants_densities = false;
    const double tolerance = std::max(model.problem.tolerance.value, least_tolerance);
    const double width = 40 * std::sqrt(scout.typical_diffusion() / (tolerance * edge));
    Budget budget(work_limit);
    const Refined wide = refine_to_tolerance(model, task, first_mesh(model, scout, width, observer),
                                             budget, observer);
    const auto first = results.estimates.end() - model.problem.n_eigenvalues;
    if (wide.has_estimates) {
      std::ranges::copy(wide.results.estimates, first);
      n_found = wide.solution->modes.size();
    }
    for (Estimate &estimate : std::span(first + n_found, results.estimates.end()))
      estimate.error = edge * (wide.has_estimates ? 0.5 * tolerance : 0.1);
    if (!results.shortfall)
      results.shortfall = wide.results.shortfall;
  }
  if (n_found < model.problem.n_eigenvalues)
    observer.note(fmt::format(
        "The spectrum is continuous from {:.9g}: eigenvalue_{}{} is that edge.", edge, n_found + 1,
        n_found + 1 < model.problem.n_eigenvalues ? ", like the later ones," : ""));
}

/// After a stall with no error estimate, solves for the output times that were reached.
Results solve_reached_part(FokkerPlanckProblem problem, const Refined &stalled,
                           Observer &observer) {
  const auto &readings = stalled.solution->readings;
  const std::size_t n_asked = problem.output_times.size() + problem.n_eigenvalues;
  std::erase_if(problem.output_times,
                [&](double t) { return readings.empty() || t > readings.back().time; });
  problem.n_eigenvalues = 0;
  Results results;
  if (!problem.output_times.empty() && problem.output_times.size() < n_asked)
    results = solve_fokker_planck(problem, observer);
  results.shortfall = stalled.results.shortfall;
  return results;
}

Results solve_conforming(const Model &model, Observer &observer) {
  std::optional<PhaseTimer> timer(std::in_place, observer, "meshing");
  const Start start(model);
  const Scout scout(model, start);
  const unsigned n_eigenvalues = model.problem.n_eigenvalues;
  const Task task{start, scout.watch_time, {n_eigenvalues > 0 ? continuum_edge(model) : infinity}};
  timer.reset();

  Budget budget(work_limit);
  Refined refined =
      refine_to_tolerance(model, task, first_mesh(model, scout, 0, observer), budget, observer);
  if (!refined.has_estimates)
    return solve_reached_part(model.problem, refined, observer);
  const Solution &solution = *refined.solution;
  observer.note("Mesh: " + refined.mesh_summary + ".");
  if (solution.modes.size() < n_eigenvalues)
    settle_continuum(model, scout, task, refined.results, solution.modes.size(), observer);
  budget = Budget(infinity);
  refined.results.tables.push_back(report_fields(solution, observer));
  return refined.results;
}

void require_continuous_potential(const Model &model, Box box) {
  std::vector<unsigned> moving(model.dim);
  std::iota(moving.begin(), moving.end(), 0);
  box.push_back({0, model.problem.period.value_or(model.last_finite_time())});
  if (const auto jump = find_jump(model.problem.potential, box, moving))
    throw InputError(keys::potential,
                     fmt::format("the potential jumps at ({:.6g}); it may have kinks, but must be "
                                 "continuous in space, so replace the jump by a steep ramp",
                                 fmt::join(std::span(*jump).first(model.dim), ", ")));
}

void require_stated_period(const Model &model, const Box &box) {
  const auto period = model.problem.period;
  std::vector<Formula> formulas = model.dynamics();
  formulas.insert(formulas.end(),
                  {model.problem.walls[0].lower.position, model.problem.walls[0].upper.position});
  for (int trial = 1; trial <= 40 && period; ++trial)
    for (const Formula &formula : formulas) {
      Point point;
      for (unsigned d = 0; d < model.dim; ++d)
        point.push_back(box[d].at(std::fmod(trial * std::sqrt(2.0 + 3 * d), 1)));
      point.push_back(*period * std::fmod(trial * std::numbers::phi, 1));
      const double before = formula(point);
      point.back() += *period / 3.3;
      const double scale = std::abs(before) + std::abs(formula(point));
      point.back() += *period * (trial % 3 + 1 - 1 / 3.3);
      if (std::abs(formula(point) - before) >
          std::max(1e-10, 10 * model.problem.tolerance.value) * scale)
        throw InputError(keys::period,
                         fmt::format("the dynamics do not repeat after {:.12g}", *period));
    }
}

} // namespace

Results solve_fokker_planck(const FokkerPlanckProblem &problem, Observer &observer) {
  const Model model(problem);
  return blaming_geometry(problem, [&] { return solve_conforming(model, observer); });
}

FokkerPlanckSurvey survey_fokker_planck(const FokkerPlanckProblem &problem) {
  const Model model(problem);
  const Start start(model);
  FokkerPlanckSurvey survey;
  survey.box = problem.mesh ? model.domain : Scout(model, start).working_box({}, 0);
  require_continuous_potential(model, survey.box);
  require_stated_period(model, survey.box);
  if (problem.mesh) {
    const Mesh mesh =
        blaming_geometry(problem, [&] { return FittedMesh({}, *problem.mesh).mesh(); });
    if (const auto *point = std::get_if<Point>(&problem.start); point && !locate(mesh, *point))
      throw InputError(keys::initial_point, "the point lies outside the mesh");
  }
  survey.interfaces = blaming_geometry(
      problem, [&] { return find_interfaces(model.all_formulas(), {}, survey.box); });
  survey.moving_interfaces = moving_interfaces(model);
  survey.switch_times = model.switch_times({0, problem.period.value_or(model.last_finite_time())});
  return survey;
}

} // namespace rhoflow
