#include "solvers/fokker_planck/solver.h"

#include "solvers/analysis/switches.h"
#include "solvers/fokker_planck/continuum.h"
#include "solvers/fokker_planck/fields.h"
#include "solvers/fokker_planck/gradient_force.h"
#include "solvers/fokker_planck/hidden_layers.h"
#include "solvers/fokker_planck/rare_events.h"
#include "solvers/fokker_planck/refinement.h"
#include "solvers/fokker_planck/soundness.h"
#include "solvers/fokker_planck/transport.h"
#include "solvers/numerics/resource_limits.h"
#include "solvers/problem/input_error.h"

#include <format>

namespace rhoflow {
namespace {

using namespace conforming;

/// About two minutes on a laptop.
constexpr double work_limit = 1.2e11;
constexpr std::size_t max_switch_times = 10'000;

template <class Action>
auto blaming_geometry(const FokkerPlanckProblem &problem, const Action &action) {
  try {
    return action();
  } catch (const MeshError &error) {
    throw InputError(problem.mesh ? keys::mesh_file : keys::potential, error.what());
  }
}

FittedMesh first_mesh(const Scout &scout, double least_width, Observer &observer) {
  const PhaseTimer timer(observer, "meshing");
  return scout.first_mesh(least_width);
}

/// Solves for some of the output times, on a box and a mesh of their own.
Results solve_part(FokkerPlanckProblem problem, Checks &checks, Observer &observer,
                   const Rerun &rerun = {}) {
  std::optional<PhaseTimer> timer(std::in_place, observer, "meshing");
  const Model model(problem);
  const Start start(model);
  const Scout scout(model, start);
  const unsigned n_eigenvalues = problem.n_eigenvalues;
  const Task task{start, scout.watch_time, continuum_of(model, start)};
  timer.reset();

  Budget budget(work_limit);
  // Another scheme, for which this solve is only the reference, needs time too.
  std::optional<TimeLimit> share(std::in_place, rerun ? TimeLimit::seconds_left() / 2 : infinity);
  Refined refined =
      refine_to_tolerance(model, task, first_mesh(scout, 0, observer), budget, observer);
  share.reset();
  if (!refined.solution)
    return refined.results;
  const Solution &solution = *refined.solution;
  if (!refined.has_estimates) {
    // The times before the stall may still be within reach.
    const std::size_t n_asked = problem.output_times.size() + n_eigenvalues;
    const double last_read = solution.readings.empty() ? -1 : solution.readings.back().time;
    const double reached = solution.stall ? last_read : std::max(solution.contained_until, 0.0);
    std::erase_if(problem.output_times, [&](double time) { return time > reached; });
    problem.n_eigenvalues = 0;
    const bool is_fewer = !problem.output_times.empty() && problem.output_times.size() < n_asked;
    Results results = is_fewer ? solve_part(problem, checks, observer, rerun) : Results();
    results.shortfall = refined.results.shortfall;
    return results;
  }
  observer.note(
      std::format("Mesh up to t = {:g}: {}.", problem.output_times.back(), refined.mesh_summary));
  if (n_eigenvalues > 0)
    settle_continuum(
        task, scout.typical_diffusion(),
        [&](const Model &narrowed, const Task &own, double width) {
          Budget fresh(work_limit);
          return refine_to_tolerance(narrowed, own, first_mesh(scout, width, observer), fresh,
                                     observer);
        },
        refined, observer);
  if (!rerun)
    cut_short([&] { sharpen_rare_results(model, refined); });
  if (scout.may_miss_wells() && !refined.results.shortfall)
    refined.results.shortfall = "bounds on the potential could not rule out another well far from "
                                "the start; add walls";
  budget = Budget(infinity);
  const Space &space = *solution.level->space;
  refined.results.resolution = {space.n_whole_nodes, space.whole_mesh().cells.size(),
                                space.basis->degree};
  if (rerun)
    rerun(task, refined);
  else if (const auto cut = cut_short([&] { report_fields(solution, checks, observer); }))
    observer.note("Some fields were left out: " + *cut + ".");
  return refined.results;
}

/// Continuous elements cannot show a start that jumps, so its own results are taken from its
/// formula.
bool needs_exact_start(const FokkerPlanckProblem &problem) {
  const auto *formula = std::get_if<Formula>(&problem.start);
  return formula && problem.output_times.front() == 0 && !problem.mesh &&
         std::ranges::any_of(switching_functions(*formula), &Switch::may_jump);
}

/// Splits the output times where the density has spread so far that one mesh for all of them would
/// be large, and its far cells would turn round-off into errors of the early averages.
std::vector<FokkerPlanckProblem> parts_in_time(const Model &model) {
  const FokkerPlanckProblem &whole = model.problem;
  const Start start(model);
  const auto box_at = [&](double time, const Observables &observables) {
    FokkerPlanckProblem until = whole;
    until.observables = observables;
    until.output_times = {time};
    until.n_eigenvalues = 0;
    const Model shorter(until);
    return Scout(shorter, start).working_box({}, 0, false);
  };
  const double widest_ratio = std::array{30, 10, 5}[model.dim - 1];
  constexpr double notable_ratio = 1.3;
  FokkerPlanckProblem blank = whole;
  blank.output_times.clear();
  blank.n_eigenvalues = 0;
  std::vector<FokkerPlanckProblem> parts{blank};
  Box first_box;
  for (double last_tried = -1; const double time : whole.output_times) {
    const bool is_free = !whole.mesh && whole.discretization.cells.empty();
    if (is_free && time > 4 * last_tried &&
        (time > 0 || (std::holds_alternative<Formula>(whole.start) && !needs_exact_start(whole)))) {
      last_tried = time;
      const Box box = box_at(time, whole.observables);
      const auto is_wider = [&](const Box &than, double ratio) {
        return !std::ranges::equal(box, than, [&](const Interval &now, const Interval &then) {
          return now.width() <= ratio * then.width();
        });
      };
      // An average that reaches out into the tails magnifies their round-off too.
      if (!first_box.empty() &&
          (is_wider(first_box, widest_ratio) ||
           (is_wider(first_box, notable_ratio) && is_wider(box_at(time, {}), notable_ratio))))
        parts.push_back(blank);
      if (first_box.empty() || parts.back().output_times.empty())
        first_box = box;
    }
    parts.back().output_times.push_back(time);
    if (time == 0 && needs_exact_start(whole) && whole.output_times.size() > 1)
      parts.push_back(blank);
  }
  parts.back().n_eigenvalues = whole.n_eigenvalues;
  return parts;
}

/// Where the stationary state was not asked for, three digits of it will do.
std::optional<double> gibbs_free_energy(const Model &model, Results results) {
  if (model.is_gradient_flow && model.is_closed() && !model.wants_limit()) {
    FokkerPlanckProblem limit = model.problem;
    limit.output_times = {infinity};
    limit.observables = {};
    limit.discretization = {};
    limit.n_eigenvalues = 0;
    limit.tolerance.value = 1e-3;
    Checks unused;
    Observer silent;
    const Team::Scope by_itself(Team::alone());
    try {
      results = solve_part(limit, unused, silent);
    } catch (const std::runtime_error &) {
      return std::nullopt; // There is no Gibbs state, or none within reach.
    }
  }
  const Estimate *const found = results.find("free_energy", infinity);
  return found ? std::optional(found->value) : std::nullopt;
}

Results solve_conforming(const Model &model, Observer &observer, const Rerun &rerun) {
  std::optional<PhaseTimer> timer(std::in_place, observer, "meshing");
  const auto parts = parts_in_time(model);
  timer.reset();
  Results results;
  Checks checks;
  for (const FokkerPlanckProblem &part : parts) {
    const bool is_start = needs_exact_start(part) && part.n_eigenvalues == 0;
    const Results own = is_start ? solve_transport(Model(part), observer)
                                 : solve_part(part, checks, observer, rerun);
    results.estimates.append_range(own.estimates);
    results.shortfall = results.shortfall ? results.shortfall : own.shortfall;
    results.resolution =
        std::ranges::max(results.resolution, own.resolution, {}, &Resolution::n_unknowns);
  }
  if (!checks.table.rows.empty()) {
    checks.gibbs_free_energy = gibbs_free_energy(model, results);
    observer.note(checks.summary(model, results));
    results.tables.push_back(checks.table);
  }
  return results;
}

} // namespace

Results solve_fokker_planck(const FokkerPlanckProblem &problem, Observer &observer,
                            const Rerun &rerun) {
  if (const auto gradient = rerun ? std::nullopt : as_gradient_flow(problem)) {
    Results results = solve_fokker_planck(*gradient, observer);
    std::erase_if(results.estimates,
                  [](const Estimate &one) { return one.quantity == "free_energy"; });
    return results;
  }
  const Model model(problem);
  const Team::Scope scope(rerun ? Team::alone() : Team::current());
  return blaming_geometry(problem, [&] {
    return model.has_diffusion ? solve_conforming(model, observer, rerun)
                               : solve_transport(model, observer);
  });
}

FokkerPlanckSurvey survey_fokker_planck(const FokkerPlanckProblem &problem) {
  const Model model(problem);
  require_affordable_cells(model);
  const Interval times = require_sound_walls(model);
  const Start start(model);
  std::optional<Mesh> imported;
  if (problem.mesh)
    imported = blaming_geometry(problem, [&] { return FittedMesh({}, *problem.mesh).mesh(); });
  if (const auto *point = std::get_if<Point>(&problem.start);
      point && imported && !locate(*imported, *point))
    throw InputError(keys::initial_point, "the point lies outside the mesh");
  FokkerPlanckSurvey survey;
  survey.box = problem.mesh ? model.domain : Scout(model, start).working_box({}, 0, true);
  // Without diffusion the paths may keep to a small part of the box.
  if (model.has_diffusion)
    for (const Key *key : require_sound_formulas(model, survey.box, times, imported))
      survey.unproven.push_back(std::format("{} is finite everywhere", key->path));
  if (!require_continuous_potential(model, survey.box))
    survey.doubt = "the potential may have a jump that bounds could not rule out";
  if (!require_stated_period(model, survey.box))
    survey.doubt = "bounds could not show that the dynamics repeat after the period";
  survey.interfaces = blaming_geometry(
      problem, [&] { return find_interfaces(model.all_formulas(), {}, survey.box); });
  // Without diffusion there is no mesh for a layer to hide in.
  if (model.has_diffusion && !require_no_hidden_layer(model, survey.box, survey.interfaces))
    survey.doubt = "a formula may have a ramp or a spike that bounds could not rule out";
  survey.moving_interfaces = moving_interfaces(model);
  survey.switch_times = model.switch_times({0, model.horizon()});
  // A pulse takes about four times.
  if (survey.switch_times.size() + model.pulse_times({0, model.horizon()}).size() / 4 >
      max_switch_times)
    throw InputError(keys::output_times,
                     std::format("the dynamics switch more than {} times; stop earlier or, if they "
                                 "repeat, set Dynamics/Period",
                                 max_switch_times));
  return survey;
}

} // namespace rhoflow
