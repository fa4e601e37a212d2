#include "solvers/fokker_planck/jko.h"

#include "solvers/fokker_planck/jko_run.h"
#include "solvers/problem/input_error.h"

#include <format>

namespace rhoflow::conforming {
namespace {

constexpr double jko_work_limit = 6e10;
constexpr double max_jko_points = 4e6;
constexpr double max_pictured_points = 6e5;
constexpr std::size_t max_extrapolated_runs = 4;

struct Rung {
  double spacing; ///< To the power of the leading order.
  std::vector<Reading> readings;
};

/// The value at zero spacing of the polynomial through the rungs.
std::vector<Reading> extrapolated(std::span<const Rung> rungs) {
  std::vector<Reading> limit = rungs.back().readings;
  for (const Rung &rung : rungs.first(rungs.size() - 1)) {
    double weight = 1;
    for (const Rung &other : rungs)
      weight *= &other == &rung ? 1 : other.spacing / (other.spacing - rung.spacing);
    for (std::size_t k = 0; k < limit.size(); ++k)
      limit[k].value += weight * (rung.readings[k].value - rungs.back().readings[k].value);
  }
  for (Reading &reading : limit)
    if (reading.quantity.starts_with("density_"))
      reading.value = std::max(reading.value, 0.0);
  return limit;
}

std::map<double, double> excess_by_time(const Results &results) {
  std::map<double, double> excess;
  for (const Estimate &one : results.estimates)
    excess[one.time] = std::max(excess[one.time], one.error / *one.allowed);
  return excess;
}

/// Takes the candidate's results at each time at which they are better. Returns whether it has any.
bool keep_better(Results &best, const Results &candidate) {
  if (best.estimates.size() != candidate.estimates.size()) {
    best = candidate;
    return true;
  }
  const auto known = excess_by_time(best);
  const auto offered = excess_by_time(candidate);
  bool has_gained = false;
  for (std::size_t k = 0; k < best.estimates.size(); ++k)
    if (const double time = best.estimates[k].time; offered.at(time) < known.at(time)) {
      best.estimates[k] = candidate.estimates[k];
      has_gained = true;
    }
  return has_gained;
}

/// On a line, a point start inside a cell would leave an error of first order whose factor changes
/// from run to run, and which no extrapolation removes.
Mesh with_vertex_at_start(Mesh mesh, const FokkerPlanckProblem &problem) {
  const auto *point = std::get_if<Point>(&problem.start);
  const auto at = point && mesh.dim == 1 ? locate(mesh, *point) : std::nullopt;
  if (!at || std::abs(at->reference[0] - 0.5) > 0.5 - 1e-6)
    return mesh;
  Cell &left = mesh.cells[at->cell];
  Cell right = left;
  left.size[0] *= at->reference[0];
  right.lower[0] += left.size[0];
  right.size[0] -= left.size[0];
  left.vertices[1] = right.vertices[0] = mesh.n_vertices++;
  left.walls[1] = right.walls[0] = no_wall;
  mesh.cells.insert(mesh.cells.begin() + at->cell + 1, right);
  return mesh;
}

/// 2, 3, 4, 6, 8, 12, ...
unsigned next_fineness(unsigned n) {
  return n % 3 == 0 ? n / 3 * 4 : n / 2 * 3;
}

class Jko : public MeasuredScheme {
public:
  Jko(Discretization fixed, Observer &observer)
      : MeasuredScheme(observer), fixed(std::move(fixed)) {}

  Table table{"free_energy", {"time", "free_energy"}};
  Resolution resolution;

private:
  Discretization fixed;

  /// The reference's mesh, unless that moves or the cells are given.
  Mesh coarse_mesh(const Task &task, const Level &reference) const {
    const Model &model = reference.model;
    if (model.problem.mesh || (fixed.cells.empty() && !reference.motion))
      return reference.space->whole_mesh();
    BoxPlan plan = Scout(model, task.start).plan(1);
    plan.wishes.clear();
    for (unsigned d = 0; d < model.dim; ++d) {
      Interval range = Interval::empty();
      for (int k = 0; k <= (reference.motion ? 64 : 0); ++k) {
        const auto space = reference.space_at(k * model.last_finite_time() / 64.0);
        for (std::size_t point = 0; point < space->n_points(); ++point)
          range.include(dot(plan.axes[d], space->position(point)));
      }
      range = {reference.space->team->min(range.lower), reference.space->team->max(range.upper)};
      const Interval walls = model.domain[d];
      const double slack = 1e-9 * range.width();
      plan.demands[d] = {{range.lower < walls.lower + slack ? walls.lower : range.lower,
                          range.upper > walls.upper - slack ? walls.upper : range.upper},
                         {fixed.cells.empty() ? 4.0 * reference.space->whole_mesh().cells.size()
                                              : fixed.cells[d]}};
    }
    return FittedMesh(model.all_formulas(), plan).mesh();
  }

  /// The runs so far, and the best that can be made of them.
  struct Ladder {
    std::vector<Rung> rungs;
    std::unique_ptr<JkoRun> finest;
    std::unique_ptr<JkoRun> pictured; ///< If the finest is too large for pictures.
    Measured best{{}, infinity, infinity};
    std::size_t n_extrapolated = 1;
    /// After each run: the sum over the times of the logarithm of their excess.
    std::vector<double> misses;
    std::optional<std::string> shortfall;
  };

  /// Slow hops over a barrier need steps that are short beside the time spent on it, which the
  /// grading knows nothing of. Finds how many more steps pay, on a coarse mesh.
  std::size_t step_factor(const Task &task, const Refined &reference, const Mesh &coarse,
                          Budget &budget) {
    const Model &model = reference.solution->level->model;
    const unsigned n_parts = fixed.cells.empty() ? std::array{8, 4, 2}[model.dim - 1] : 1;
    std::size_t chosen = 1;
    double least = infinity;
    for (std::size_t factor = 1; !fixed.time_step && model.dim < 3; factor *= 4) {
      const double before = budget.spent();
      const JkoRun run(model, task, coarse, {n_parts, 8 * factor, {}, tolerance}, budget, observer);
      const double error =
          tolerance * measure(run.trial.solution.readings, reference.results).distance;
      const bool has_helped = error < 0.7 * least;
      if (has_helped)
        std::tie(chosen, least) = std::pair(factor, error);
      if (error < 0.03 || (!has_helped && least < 0.2) || budget.spent() - before > 5e8)
        break;
    }
    return chosen;
  }

  /// Returns whether the newest run leaves nothing to gain.
  bool assess(Ladder &ladder, const Results &reference) const {
    const std::span<const Rung> rungs(ladder.rungs);
    const std::size_t deepest = std::min(rungs.size(), max_extrapolated_runs);
    if (!fixed.time_step && fixed.cells.empty()) {
      // Unresolved features spoil the higher terms, so the depth is chosen by its result.
      for (std::size_t depth = 1; depth <= deepest; ++depth)
        if (keep_better(ladder.best.results,
                        measure(extrapolated(rungs.last(depth)), reference).results))
          ladder.n_extrapolated = std::max(ladder.n_extrapolated, depth);
      double missed = 0;
      ladder.best.excess = 0;
      for (const auto &[time, excess] : excess_by_time(ladder.best.results)) {
        ladder.best.excess = std::max(ladder.best.excess, excess);
        missed += std::log(std::max(excess, 1.0));
      }
      ladder.misses.push_back(missed);
      return ladder.best.excess <= 1;
    }
    // What is fixed leaves an error of its own, and the rest only has to be small beside that.
    ladder.n_extrapolated = std::min<std::size_t>(deepest, fixed.time_step ? 2 : 3);
    const auto limit = extrapolated(rungs.last(ladder.n_extrapolated));
    const Measured before = std::exchange(ladder.best, measure(limit, reference));
    double change = rungs.size() < 3 ? infinity : 0;
    for (std::size_t k = 0; k < before.results.estimates.size(); ++k) {
      const Estimate &old = before.results.estimates[k];
      change = std::max(change, std::abs(ladder.best.results.estimates[k].value - old.value) /
                                    *old.allowed);
    }
    const double share = ladder.finest->cells.mesh.dim == 1 ? 1e-3 : 1e-2;
    return (fixed.time_step && !fixed.cells.empty()) ||
           change < std::max(0.1, share * ladder.best.distance);
  }

  Ladder climb(const Task &task, const Refined &reference, Budget &budget) {
    const PhaseTimer timer(observer, "JKO steps");
    const Model &model = reference.solution->level->model;
    const Mesh coarse =
        with_vertex_at_start(coarse_mesh(task, *reference.solution->level), model.problem);
    const std::size_t factor = step_factor(task, reference, coarse, budget);
    const bool refines_cells = fixed.cells.empty();
    Ladder ladder;
    for (unsigned n = 2;; n = next_fineness(n)) {
      const double before = budget.spent();
      const JkoSettings settings{refines_cells ? n : 1, factor * n, fixed.time_step, tolerance};
      auto run = std::make_unique<JkoRun>(model, task, coarse, settings, budget, observer);
      const Solution &solution = run->trial.solution;
      ladder.shortfall = solution.stall;
      if (solution.stall && ladder.finest)
        return ladder;
      ladder.rungs.push_back({std::pow(n, fixed.time_step ? -2 : -1), solution.readings});
      const double n_points = solution.level->space->n_points();
      if (n_points > max_pictured_points && !ladder.pictured)
        ladder.pictured = std::move(ladder.finest);
      ladder.finest = std::move(run);
      const bool is_done = assess(ladder, reference.results);
      observer.detail(
          std::format("  JKO with {} cells and {} steps: {:.2g} tolerances, work {:.2g}",
                      solution.level->space->n_cells(), ladder.finest->n_steps, ladder.best.excess,
                      budget.spent() - before));
      if (is_done || ladder.shortfall)
        return ladder;
      // Cheap runs go on regardless, since an early one may have come close by chance.
      const auto &misses = ladder.misses;
      if (misses.size() > 4 && misses.back() > misses.end()[-4] - 0.2 &&
          budget.spent() - before > 2e9) {
        ladder.shortfall = "finer JKO runs no longer lower the error, as when mass hops over a "
                           "barrier so rarely that the steps cannot follow it";
        return ladder;
      }
      const double ratio = 1.0 * next_fineness(n) / n;
      const double growth = refines_cells ? std::pow(ratio, model.dim) : 1;
      if (growth * n_points > max_jko_points ||
          growth * ratio * ratio * (budget.spent() - before) > budget.left()) {
        ladder.shortfall = "finer JKO runs would pass the solver's limits on work and memory";
        return ladder;
      }
    }
  }

  Results run(const Task &task, const Refined &reference) override {
    Budget budget(jko_work_limit);
    Ladder ladder = climb(task, reference, budget);
    Results &results = ladder.best.results;
    if (ladder.best.excess > 1 || ladder.finest->trial.solution.stall)
      results.shortfall = ladder.shortfall;
    if (ladder.best.excess > 1 && !ladder.shortfall && (fixed.time_step || !fixed.cells.empty()))
      results.shortfall = fixed.time_step ? "the step is fixed by Discretization/Time step"
                                          : "the mesh is fixed by Discretization/Cells";
    report(ladder);
    return results;
  }

  void report(const Ladder &ladder) {
    const JkoRun &finest = *ladder.finest;
    const Space &space = *finest.trial.level().space;
    resolution = {space.n_nodes, space.n_cells(), 1, fixed.time_step.value_or(finest.longest_step)};
    observer.note(std::format(
        "JKO with the {}Wasserstein distance: {} cells, {} steps of up to {:.3g}{}; least density "
        "{:.1e}{}.",
        space.dim == 1 ? "" : "linearised ", space.n_cells(), finest.n_steps, finest.longest_step,
        ladder.n_extrapolated > 1
            ? std::format(", extrapolated from up to {} runs", ladder.n_extrapolated)
            : "",
        finest.least_density,
        finest.trial.level().model.depends_on_time
            ? ""
            : std::format(", largest rise of the free energy in a step {:.1e}",
                          finest.largest_rise)));
    const auto &rows = finest.free_energies;
    const std::size_t n_rows = std::min<std::size_t>(rows.size(), 5000);
    table.rows.clear();
    for (std::size_t k = 0; k < n_rows && n_rows > 1; ++k)
      table.rows.push_back(rows[k * (rows.size() - 1) / (n_rows - 1)]);
    show((ladder.pictured ? ladder.pictured : ladder.finest)->trial);
  }
};

} // namespace

void require_free_energy_flow(const FokkerPlanckProblem &problem) {
  const auto require = [](bool holds, std::string_view reason) {
    if (!holds)
      throw InputError(keys::scheme, std::format("jko {}; use conforming", reason));
  };
  const Model model(problem);
  require(problem.temperature > 0.0, "needs a positive Temperature, and no other Diffusion");
  require(model.has_free_energy, "descends a free energy, which a Force does not have unless it is "
                                 "written into the Potential");
  require(model.is_closed(), "conserves mass, so no wall may absorb");
  require(problem.walls[0].lower.position.is_constant() &&
              problem.walls[0].upper.position.is_constant(),
          "needs walls that stay in place");
  for (const double fraction : {0.0, 0.37, 0.81}) {
    FokkerPlanckProblem frozen = problem;
    std::vector<Formula> arguments(model.dim + 1, fraction * model.last_finite_time());
    for (unsigned d = 0; d < model.dim; ++d)
      arguments[d] = Formula::variable(d);
    frozen.potential = problem.potential.substitute(arguments);
    require(Model(frozen).is_gradient_flow,
            "needs a potential with the same values on opposite periodic walls");
  }
  if (problem.discretization.degree > 1U)
    throw InputError(keys::degree, "jko has linear elements only; give Cells to fix its mesh");
  if (problem.mesh && !problem.discretization.cells.empty())
    throw InputError(keys::cells, "with a Mesh file, jko chooses its cells itself");
}

Results solve_by_jko(const FokkerPlanckProblem &problem, Observer &observer) {
  Jko scheme(problem.discretization, observer);
  FokkerPlanckProblem reference = problem;
  reference.discretization = {};
  Results results = scheme.solve(reference, 0.1);
  results.resolution = scheme.resolution;
  if (scheme.table.rows.empty())
    return results;
  Series series;
  for (const auto &row : scheme.table.rows) {
    series.x.push_back(row[0]);
    series.y.push_back(row[1]);
  }
  results.plots.push_back(
      {"jko_free_energy", "Free energy at each JKO step", {"time"}, {"free energy"}, {series}});
  results.tables.push_back(scheme.table);
  return results;
}

} // namespace rhoflow::conforming
