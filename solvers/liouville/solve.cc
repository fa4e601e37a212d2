#include "solvers/liouville/solve.h"

#include "solvers/liouville/dean.h"
#include "solvers/liouville/pictures.h"
#include "solvers/numerics/resource_limits.h"

namespace rhoflow {
namespace {

/// For a solve that has no hope of meeting the tolerance.
constexpr double max_hopeless_work = 1e10;

bool is_limited_by_inputs(const Approximation &result, Tolerance tolerance) {
  return result.trajectory.modes->rule->unresolved > tolerance.value;
}

bool is_worth_climbing(const Ladder &ladder, Tolerance tolerance) {
  if (ladder.cut || ladder.is_done() || std::isinf(ladder.next_work()))
    return false;
  if (ladder.result && std::isfinite(ladder.result->excess()) &&
      is_limited_by_inputs(*ladder.result, tolerance))
    return false;
  const double max_work = for_all_ranks(Ladder::max_work);
  const bool has_estimate = ladder.result && std::isfinite(ladder.result->excess());
  return ladder.next_work() <=
         (has_estimate && ladder.remaining_work() > 2 * max_work ? max_hopeless_work : max_work);
}

void climb_within_limits(Ladder &ladder, Observer &observer) {
  ladder.cut = cut_short([&] { work_in(Team::current(), [&] { ladder.climb(observer); }); });
}

/// Climbs whichever ladder promises to reach the tolerance with less work.
std::unique_ptr<Ladder> race(const Survey &survey, std::unique_ptr<Ladder> points,
                             Observer &observer) {
  const Tolerance tolerance = survey.model.problem.tolerance;
  // Setting up a mesh costs about as much as the survey did.
  const bool mesh_may_win = !points->is_done() && !survey.model.has_switches() &&
                            !points->result->has_narrow_features &&
                            points->remaining_work() > 3 * survey.trajectory.work;
  auto mesh = mesh_may_win ? dg_ladder(survey, *points->result, true) : nullptr;
  while (!points->is_done()) {
    if (mesh && mesh->is_done())
      return mesh;
    const bool points_can_climb = is_worth_climbing(*points, tolerance);
    if (mesh && is_worth_climbing(*mesh, tolerance) &&
        (!points_can_climb || mesh->remaining_work() < points->remaining_work()))
      climb_within_limits(*mesh, observer);
    else if (points_can_climb)
      climb_within_limits(*points, observer);
    else
      break;
  }
  if (mesh && mesh->cut)
    points->cut = mesh->cut;
  else if (mesh)
    mesh->cut = points->cut;
  const bool mesh_is_better = mesh && mesh->result && !mesh->result->trajectory.failure &&
                              mesh->result->excess() < points->result->excess();
  return mesh_is_better ? std::move(mesh) : std::move(points);
}

std::unique_ptr<Ladder> climb_to_tolerance(const Survey &survey, Observer &observer) {
  const PhaseTimer timer(observer, "solving, with error estimates");
  const MeanFieldProblem &problem = survey.model.problem;
  const bool names_a_mesh = problem.discretization.degree || !problem.discretization.cells.empty();
  const bool is_noisy = problem.noise.temperature > 0;
  auto ladder = is_noisy ? dg_ladder(survey, {}, false) : characteristics_ladder(survey);
  if (!is_noisy)
    work_in(Team::current(), [&] { ladder->climb(observer); });
  if (!is_noisy && problem.scheme == MeanFieldScheme::automatic && !names_a_mesh)
    return race(survey, std::move(ladder), observer);
  if (!is_noisy && problem.scheme != MeanFieldScheme::characteristics)
    ladder = dg_ladder(survey, *ladder->result, false);
  while (is_worth_climbing(*ladder, problem.tolerance))
    climb_within_limits(*ladder, observer);
  return ladder;
}

std::vector<Estimate> estimates_of(const MeanFieldProblem &problem, const Approximation &result) {
  const auto names = problem.quantities();
  const Trajectory &trajectory = result.trajectory;
  std::vector<Estimate> estimates;
  for (std::size_t i = 0; i < trajectory.values.size(); ++i)
    for (std::size_t k = 0; k < names.size(); ++k)
      estimates.push_back({names[k], problem.output_times[i], trajectory.values[i][k],
                           result.errors[i][k], trajectory.allowed[i][k]});
  return estimates;
}

} // namespace

Results solve_liouville(const Survey &survey, Observer &observer) {
  const MeanFieldModel &model = survey.model;
  const auto ladder = climb_to_tolerance(survey, observer);
  if (!ladder->result)
    return {
        {}, {}, ladder->cut.value_or("even the coarsest solve by this scheme would take too long")};

  const Approximation &result = *ladder->result;
  observer.note("Solved by " + result.description);
  Results results{estimates_of(model.problem, result)};
  results.resolution = result.resolution;
  if (observer.wants_densities())
    ladder->show_densities(observer);
  results.shortfall =
      result.trajectory.failure ? result.trajectory.failure : survey.trajectory.failure;
  if (!results.shortfall)
    results.shortfall = model.doubt;
  if (!results.shortfall && !ladder->is_done() &&
      is_limited_by_inputs(result, model.problem.tolerance))
    results.shortfall = "the target, the input density or the unit is too rough in the inputs for "
                        "the largest quadrature rule";
  if (!results.shortfall && !ladder->is_done())
    results.shortfall = ladder->cut;
  if (!results.shortfall && !ladder->is_done())
    results.shortfall = model.problem.discretization.cells.empty()
                            ? "a finer solve would pass the limits on work, memory or round-off"
                            : "the mesh is fixed by Discretization/Cells";
  if (observer.wants_frames()) {
    {
      const PhaseTimer timer(observer, "pictures");
      results.tables = training_tables(model, result.trajectory);
    }
    const auto cut = cut_short([&] {
      results.tables.push_back(draw_frames(survey, *ladder, observer));
      results.plots = training_plots(model.problem, results.tables);
    });
    if (cut)
      observer.note("Some pictures were left out: " + *cut + ".");
  }
  if (model.problem.batches && model.problem.batches->n_replicas > 1)
    add_within_limits(results.shortfall, [&] { add_replicas(survey, results, observer); });
  return results;
}

} // namespace rhoflow
