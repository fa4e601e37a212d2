#include "solvers/fokker_planck/refinement.h"

#include "meshes/curved_cells.h"
#include "solvers/fokker_planck/box_growth.h"
#include "solvers/fokker_planck/comparison.h"
#include "solvers/numerics/resource_limits.h"
#include "solvers/numerics/team.h"
#include "solvers/problem/input_error.h"

#include <format>

namespace rhoflow::conforming {
namespace {

using SolutionPointer = std::shared_ptr<const Solution>;

constexpr double max_points = 2.5e6;
/// On a mesh that the solver did not choose.
constexpr double most_points = 1.5 * max_points;
/// Of the operator, the vectors and the snapshots of a solve, without any factors.
constexpr double bytes_per_point = 350;
/// In seconds, for finding the errors of results that the time limit has left without any.
constexpr double max_overtime = 10;
/// Time steps and linear algebra reach this reliably, a tenth of it included.
constexpr double finest_accuracy = 1e-12;
/// A box that has lost this much of the mass says nothing about the rest.
constexpr double ruinous_loss = 0.1;
/// A first guess at the box is seldom too small by this factor, if any box will do.
constexpr double telling_growth = 20;
/// About a second. Cheaper solves are not worth a forecast.
constexpr double notable_work = 1e9;
constexpr const char *escape =
    "mass escapes from every box within the solver's limits, as in a blow-up";
constexpr const char *over_limits =
    "a finer mesh or a wider box would pass the solver's limits on work and memory";

unsigned degree_step_in(unsigned dim) {
  return dim == 3 ? 1 : 2;
}

class Refinement {
public:
  Refinement(const Model &model, const Task &task, FittedMesh any_mesh, Budget &budget,
             Observer &observer, Rarity rarity)
      : model(model), task(task), fixed(model.problem.discretization), first_mesh(any_mesh),
        mesh(std::move(any_mesh)), budget(budget), observer(observer), rarity(rarity),
        origin(task.start.centre()), growth(std::in_place, model, origin, mesh),
        degree(first_degree(model, mesh.is_grid())), degree_step(degree_step_in(model.dim)),
        highest_degree(fixed.cells.empty() ? std::min(degree + 4, max_degree) : max_degree),
        tolerance(aim_of(model).value), accuracy(0.03 * tolerance) {}

  Refined run() {
    SolutionPointer coarse = adapted_solution();
    while (!coarse->stall) {
      if (is_ruined(*coarse) && (!best.has_estimates || obstacle == escape)) {
        best = {};
        return give_up(coarse, obstacle.value_or(escape));
      }
      if (obstacle && n_points(mesh.mesh(), degree + degree_step) > most_points)
        return give_up(coarse, *obstacle);
      const SolutionPointer fine = solve(degree + degree_step, 0.1 * accuracy);
      if (fine->stall)
        return give_up(fine, *fine->stall);
      const double worst = record(coarse, fine);
      if (worst <= 1)
        return best;
      if (const auto reason = reason_to_stop())
        return give_up(fine, *reason);
      coarse = next_coarse_solution(coarse, fine, worst);
      if (!coarse)
        return give_up(fine, *obstacle);
    }
    return give_up(coarse, obstacle.value_or(*coarse->stall));
  }

  Refined run_within_limits() {
    const double seconds_at_start = TimeLimit::seconds_left();
    Refined refined;
    const auto cut = cut_short([&] { refined = run(); });
    if (!cut)
      return refined;
    if (!best.has_estimates) {
      const TimeLimit overtime = TimeLimit::overtime(
          std::min(max_overtime, (seconds_at_start - TimeLimit::seconds_left()) / 2));
      cut_short([&] { compare_quickly(); });
    }
    return give_up(nullptr, *cut);
  }

  /// Gives the last whole solution its errors, by one of a lower degree. Failing that solution, two
  /// of the lowest degrees are better than nothing.
  void compare_quickly() {
    constexpr unsigned least_degree = 2;
    constexpr double rough_accuracy = 1e-4;
    if (!last_whole) {
      accuracy = std::max(accuracy, rough_accuracy);
      solve(least_degree + degree_step, accuracy);
    }
    if (!last_whole || last_whole->degree < least_degree + degree_step)
      return;
    const WholeSolve last = *last_whole;
    mesh = last.mesh;
    rough.reset();
    degree = last.degree - degree_step;

    if (const SolutionPointer lower = solve(degree, accuracy); !lower->stall)
      record(lower, last.solution);
  }

private:
  const Model &model;
  const Task &task;
  const Discretization &fixed;
  const FittedMesh first_mesh;
  FittedMesh mesh;
  Budget &budget;
  Observer &observer;
  Rarity rarity;
  Vec origin;
  std::optional<BoxGrowth> growth;
  unsigned degree;
  unsigned degree_step;
  unsigned highest_degree;
  double tolerance;
  double accuracy;
  Importance importance;
  bool needs_deep_tails = rarity == Rarity::relative;
  Omissions omitted;
  /// The measured ratio of errors to the assessment's excess.
  double calibration = 1;
  double last_work = 0;
  double last_n_points = 1;
  unsigned n_adaptations = 0;
  std::optional<std::string> obstacle; ///< What keeps the mesh from changing as it should.
  bool is_unbounded = false; ///< Whether the truncation error has not fallen as the box grew.
  SolutionPointer rough;     ///< On this mesh, a step below the coarse degree.

  /// One comparison of two degrees.
  struct Round {
    double worst;
    double work;
  };
  std::vector<Round> rounds;
  unsigned n_fruitless = 0;
  struct WholeSolve {
    SolutionPointer solution;
    FittedMesh mesh;
    unsigned degree;
  };
  std::optional<WholeSolve> last_whole; ///< Until there are estimates.
  Refined best;
  double best_worst = infinity;

  /// A line, or a mesh of few cells, is solved whole on each rank.
  static const Team &team_for(const Mesh &any_mesh) {
    const Team &ranks = Team::current();
    return any_mesh.dim > 1 && any_mesh.cells.size() >= 4UL * ranks.size ? ranks : Team::alone();
  }

  /// On one rank.
  double n_points(const Mesh &any_mesh, unsigned any_degree) const {
    return 1.0 * any_mesh.cells.size() * integer_power(any_degree + 1, model.dim) /
           team_for(any_mesh).size;
  }

  /// Whether there is room and time for a pair of solutions on this mesh.
  bool can_afford(const Mesh &any_mesh, unsigned any_degree) const {
    const double points = n_points(any_mesh, any_degree + degree_step);
    return points < max_points &&
           1.5 * last_work * std::pow(points / last_n_points, 1.4) < budget.left();
  }

  SolutionPointer solve(unsigned any_degree, double any_accuracy) {
    const PhaseTimer timer(observer, "solving");
    if (n_points(mesh.mesh(), any_degree) > most_points)
      throw MeshError(std::format("the mesh has {} cells, which at degree {} do not fit in memory",
                                  mesh.mesh().cells.size(), any_degree));
    require_affordable(bytes_per_point * n_points(mesh.mesh(), any_degree));
    observer.progress(
        std::format("Solving on {} cells of degree {}{}", mesh.mesh().cells.size(), any_degree,
                    best.has_estimates ? std::format(", from {:.2g} tolerances", best_worst) : ""),
        0);
    const double work_before = budget.spent();
    auto level =
        std::make_unique<Level>(model, mesh.mesh(), any_degree, budget, team_for(mesh.mesh()));
    level->planned_accuracy = std::max(any_accuracy, 1e-14);
    level->accuracy =
        std::max(level->planned_accuracy / importance.leverage,
                 std::min(level->planned_accuracy, finest_accuracy * any_accuracy / accuracy));
    level->importance = importance;
    level->rarity = rarity;
    level->needs_deep_tails = needs_deep_tails;
    describe_fit(*level);
    SolutionPointer solution;
    const Team &team = *level->space->team;
    work_in(team, [&] {
      solution = std::make_shared<Solution>(std::move(level), task, observer.journal());
    });
    if (best.has_estimates)
      last_whole.reset();
    else if (!solution->stall)
      last_whole = WholeSolve{solution, mesh, any_degree};
    if (!solution->stall)
      importance = solution->assessment.importance;
    last_work = budget.spent() - work_before;
    last_n_points = n_points(mesh.mesh(), any_degree);
    observer.detail(
        std::format("  {} cells, degree {}, {} unknowns: excess {:.2g}, leak {:.2g}, work {:.2g}",
                    mesh.mesh().cells.size(), any_degree, solution->level->space->n_whole_nodes,
                    solution->assessment.total_excess(), sum_of(leak_of(*solution)), last_work));
    return solution;
  }

  void describe_fit(Level &level) const {
    const Box box = model.problem.mesh ? model.domain : mesh.box();
    level.axes = mesh.axes();
    level.box = model.problem.mesh ? Box() : box;
    level.origin = origin;
    level.escapes = growth->escapes(mesh, 1);
    if (model.depends_on_time)
      level.motion = MeshMotion::of(model, box[0]);
    const auto are_missed = [&](const Interfaces &interfaces) {
      return !interfaces.curves.empty() || strays_from(mesh.mesh(), interfaces.planes);
    };
    const bool has_surfaces = model.dim == 3 && are_missed(mesh.interfaces());
    level.has_unfitted_averages = has_surfaces;
    level.has_unfitted_interfaces =
        (level.motion ? !level.motion->follows_kinks() : !moving_interfaces(model).empty()) ||
        (has_surfaces && are_missed(find_interfaces(model.dynamics(), {}, box)));
  }

  /// The worst truncation error at each side, in tolerances.
  BySide leak_of(const Solution &solution) const {
    BySide leak = solution.assessment.leak;
    for (const Reading &reading : solution.readings)
      if (!omitted.contains({reading.quantity, reading.time}))
        std::ranges::transform(leak, reading.leak({tolerance}), leak.begin(),
                               [](double a, double b) { return std::max(a, b); });
    return leak;
  }

  bool is_ruined(const Solution &solution) const {
    return obstacle && solution.assessment.total_leak() * tolerance > ruinous_loss;
  }

  /// Solves until the box and the mesh look adequate, or adapting stops helping.
  SolutionPointer adapted_solution() {
    double least_excess = infinity;
    for (int n_useless = 0;;) {
      SolutionPointer solution = solve(degree, accuracy);
      const double excess = calibration * solution->assessment.total_excess();
      if (budget.left() < 0 || solution->is_out_of_reach)
        return solution;
      if (!needs_deep_tails && solution->form == Form::symmetric && model.last_finite_time() > 0 &&
          importance.leverage * finest_accuracy > std::max(accuracy, 100 * finest_accuracy)) {
        needs_deep_tails = true;
        importance = {};
        continue;
      }
      // A box may grow too large for double precision before it shows that none will do.
      if (solution->stall && model.wants_limit() && growth->fruitless_growth() > telling_growth) {
        obstacle = std::format("the {}: the density keeps spreading as the domain is extended",
                               model.is_closed() ? "stationary state may not exist"
                                                 : "mean exit time may be infinite");
        return solution;
      }
      if (growth->blows_up(mesh, solution->assessment.leak, ruinous_loss / tolerance)) {
        obstacle = escape;
        return solution;
      }
      const bool leaks = sum_of(leak_of(*solution)) > allowed_leak;
      const bool has_adapted = leaks && excess > 5 && mesh.is_grid() && adapt(*solution);
      if (extend_box(*solution)) {
        least_excess = infinity;
        continue;
      }
      if (leaks && !has_adapted && mesh.is_grid())
        return solution;
      n_useless = excess < 0.7 * least_excess && !solution->stall ? 0 : n_useless + 1;
      least_excess = std::min(least_excess, excess);
      // A layer far thinner than its cell looks no better for several rounds. A stall on a coarse
      // mesh is most often the mesh's fault.
      const int patience = excess * tolerance > 1e-5 && !leaks ? 14 : 3;
      if (has_adapted && n_useless > patience)
        return solve(degree, accuracy);
      if (has_adapted || (excess < 15 && was_too_careless(*solution) && n_useless == 0))
        continue;
      if ((excess < 15 && !solution->stall) || n_useless > patience || !adapt(*solution))
        return solution;
    }
  }

  /// Whether a solution has found far tails to matter much more than it was told.
  bool was_too_careless(const Solution &solution) const {
    const Importance &told = solution.level->importance;
    return importance.leverage > 10 * told.leverage ||
           (importance.needs_weights() && importance.greatest_worth > 100 * told.greatest_worth);
  }

  bool change_mesh(const std::function<void(FittedMesh &)> &change) {
    const PhaseTimer timer(observer, "meshing");
    FittedMesh changed = mesh;
    change(changed);
    if (!can_afford(changed.mesh(), degree)) {
      obstacle = obstacle.value_or(over_limits);
      return false;
    }
    mesh = std::move(changed);
    rough.reset();
    return true;
  }

  bool adapt(const Solution &solution) {
    if (!fixed.cells.empty())
      return false;
    std::vector<Vec> excess = solution.assessment.whole_excess();
    // An error that the assessment cannot explain is blamed on all cells alike.
    const double total = calibration * solution.assessment.total_excess();
    const double blame = total < 3 ? 300.0 / excess.size() : 0;
    for (Vec &cell_excess : excess)
      cell_excess = calibration * cell_excess + Vec(blame, blame, blame);
    const double order =
        solution.level->has_unfitted_interfaces ? 3 : 2 * solution.level->space->basis->degree;
    return change_mesh(
        [&](FittedMesh &changed) { changed.adapt(excess, order, n_adaptations++ < 3); });
  }

  bool extend_box(const Solution &solution) {
    const BySide leak = leak_of(solution);
    if (!(sum_of(leak) > allowed_leak))
      return false;
    if (growth->blows_up(mesh, leak, allowed_leak / 2)) {
      obstacle = escape;
      return false;
    }
    growth->record(mesh, leak);
    // Round-off in a far tail grows with the box too, but it is rough.
    const Reading *const cause = worst_truncated(solution);
    const bool is_smooth = solution.assessment.total_excess() * tolerance < 0.01;
    if (growth->diverges() && (is_smooth || !cause))
      return give_up_on_infinite(solution);
    const std::optional<Box> wider = growth->next_box();
    if (wider && change_mesh([&](FittedMesh &changed) { changed.extend(*wider); }))
      return true;
    const std::string name = cause ? cause->name() : "the mass";
    const char *const limit =
        wider ? "the solver's limits on work and memory" : "the range of double precision";
    is_unbounded = growth->fruitless_growth() > 1 || sum_of(leak) * tolerance > 1;
    obstacle =
        is_unbounded
            ? std::format("{} may be infinite: its tail does not fall off in any box within {}",
                          name, limit)
            : std::format("the tail of {} falls off too slowly for any box within {}", name, limit);
    return false;
  }

  /// The reading that leaks the most, unless the mass itself hardly leaks less.
  const Reading *worst_truncated(const Solution &solution) const {
    const Reading *worst = nullptr;
    double greatest = Importance::ordinary_worth * solution.assessment.total_leak();
    for (const Reading &reading : solution.readings)
      if (const double leak = sum_of(reading.leak({tolerance}));
          leak > greatest && !omitted.contains({reading.quantity, reading.time}))
        std::tie(worst, greatest) = std::pair(&reading, leak);
    return worst;
  }

  /// Refuses what the user asked for. A result that comes unasked is left out, and all starts anew.
  bool give_up_on_infinite(const Solution &solution) {
    const Reading *const cause = worst_truncated(solution);
    if (!cause && solution.limit_leak > allowed_leak)
      throw InputError(
          keys::output_times,
          model.is_closed()
              ? "there is no stationary state with finite averages: the density keeps "
                "spreading however far the domain is extended; remove inf, or add walls"
              : "the mean exit time is infinite, because mass wanders off instead of "
                "being absorbed; remove inf, or add a wall");
    if (!cause) {
      obstacle = escape;
      return false;
    }
    if (std::ranges::contains(model.problem.observables.averages, cause->quantity, &Average::name))
      throw InputError(keys::averages,
                       std::format("{} is infinite: the tail of the density is too heavy, so the "
                                   "integral keeps growing however far the domain is extended; "
                                   "remove it, or add walls",
                                   cause->name()));
    for (const Reading &reading : solution.readings)
      if (reading.quantity == cause->quantity && sum_of(reading.leak({tolerance})) > allowed_leak) {
        observer.note(std::format("{} is left out: its integral is infinite.", reading.name()));
        omitted.emplace(reading.quantity, reading.time);
      }
    mesh = first_mesh;
    growth.emplace(model, origin, mesh);
    importance = {};
    rough.reset();
    return true;
  }

  double record(const SolutionPointer &coarse, const SolutionPointer &fine) {
    const double work = last_work;
    Comparison comparison = compare({rough.get(), *coarse, *fine}, omitted);
    // The rate is worth a third solve only if it decides whether the tolerance is met.
    const bool is_open =
        comparison.worst > 1 && (comparison.worst_difference < 1 || reason_to_stop());
    if (!rough && is_open && DegreeSequence{nullptr, *coarse, *fine}.may_converge_slowly()) {
      const auto kept = std::tuple(last_work, last_n_points, importance);
      if (const SolutionPointer lower = solve(degree - degree_step, accuracy); !lower->stall)
        comparison = compare({lower.get(), *coarse, *fine}, omitted);
      std::tie(last_work, last_n_points, importance) = kept;
    }
    observer.detail(std::format("  worst error: {:.2g} tolerances, in {}", comparison.worst,
                                comparison.worst_name));
    const double worst = comparison.worst;
    const double difference = comparison.worst_difference;
    // While the rate is unknown, the error is a guess on the safe side, and no guide to the mesh.
    const double likely =
        rough || is_open || worst <= 1 ? worst : std::min(worst, std::max(2 * difference, 1.1));
    n_fruitless =
        std::ranges::all_of(rounds, [&](const Round &round) { return likely < 0.7 * round.worst; })
            ? 0
            : n_fruitless + 1;
    rounds.push_back({likely, work});
    if (worst < best_worst || !best.has_estimates) {
      const SolutionPointer &reported = fixed.degree ? coarse : fine;
      best_worst = worst;
      best = {reported, std::move(comparison.results), summary(*reported), true, work};
    }
    return likely;
  }

  std::string summary(const Solution &solution) const {
    const Space &space = *solution.level->space;
    std::string text = std::format(
        "{} cells of degree {}, {} unknowns, fitted to {} interfaces",
        space.whole_mesh().cells.size(), space.basis->degree, space.n_whole_nodes,
        mesh.interfaces().planes.size() + (model.dim == 2 ? mesh.interfaces().curves.size() : 0));
    return solution.level->has_unfitted_interfaces ? text + "; others run through cells" : text;
  }

  std::optional<std::string> reason_to_stop() const {
    if (!fixed.cells.empty() && (fixed.degree || degree + degree_step > highest_degree))
      return "the mesh is fixed by Discretization/Cells";
    if (obstacle)
      return obstacle;
    // Digits that were not promised are not worth much patience.
    if (n_fruitless >= (rarity == Rarity::relative ? 2 : 5))
      return "refining no longer lowers the error";
    if (const double needed = forecast_work(); needed > budget.left())
      return "at the rate at which the error falls, as near a singular corner, the tolerance is "
             "beyond the solver's limit on work";
    return std::nullopt;
  }

  /// The work of the solve that would meet the tolerance, if the error goes on falling as the power
  /// of the work that it did in the last rounds.
  double forecast_work() const {
    constexpr std::size_t window = 3;
    if (rounds.size() < window || rounds.back().work < notable_work)
      return 0;
    const Round &then = rounds[rounds.size() - window];
    const Round &now = rounds.back();
    const double power = std::log(then.worst / now.worst) / std::log(now.work / then.work);
    return now.work <= then.work
               ? 0
               : (power > 0 ? now.work * std::pow(now.worst, 1 / power) : infinity);
  }

  /// Raises the degree if that is likely to be enough, and else refines the mesh. None if
  /// neither can be afforded.
  SolutionPointer next_coarse_solution(const SolutionPointer &coarse, const SolutionPointer &fine,
                                       double worst) {
    accuracy *= 0.3;
    if (extend_box(*fine))
      return adapted_solution();
    if (obstacle)
      return nullptr;
    calibration = worst / coarse->assessment.total_excess();
    const DegreeSequence solutions{nullptr, *coarse, *fine};
    const double expected = std::max(calibration * fine->assessment.total_excess(),
                                     solutions.singular_share() > 0.5 && model.problem.mesh
                                         ? worst * solutions.gain_at(corner_order)
                                         : 0);
    const bool may_raise = !fixed.degree && degree + degree_step <= highest_degree;
    if (may_raise && (expected < 0.8 || !fixed.cells.empty()) &&
        can_afford(mesh.mesh(), degree + degree_step)) {
      degree += degree_step;
      calibration = std::min(calibration, 1e5);
      rough = coarse;
      return fine;
    }
    calibration = std::min(3 * calibration * std::pow(4, n_fruitless), 1e5);
    n_adaptations = std::max(n_adaptations, 3U);
    if (adapt(*coarse))
      return adapted_solution();
    obstacle = obstacle.value_or(over_limits);
    return nullptr;
  }

  Refined give_up(const SolutionPointer &latest, const std::string &reason) {
    if (!best.has_estimates)
      best.solution = latest;
    // No bar holds a tail that does not fall off.
    for (Estimate &estimate :
         is_unbounded ? std::span(best.results.estimates) : std::span<Estimate>())
      if (std::ranges::any_of(best.solution->readings, [&](const Reading &reading) {
            return reading.time == estimate.time && reading.quantity == estimate.quantity &&
                   sum_of(reading.leak({tolerance})) > 1;
          }))
        estimate.error = infinity;
    best.results.shortfall =
        best.results.shortfall ? *best.results.shortfall + ", and " + reason : reason;
    return best;
  }
};

} // namespace

unsigned first_degree(const Model &model, bool is_grid) {
  const double digits = -std::log10(std::max(model.problem.tolerance.value, least_tolerance));
  const double extra =
      std::array{2.0, 1.0, 0.0}[model.dim - 1] - (is_grid || model.dim == 3 ? 0 : 1);
  const double highest = std::array{12.0, 10.0, 8.0}[model.dim - 1];
  return model.problem.discretization.degree.value_or(
      std::lround(std::clamp(digits + extra, is_grid ? 5.0 : 4.0, highest)));
}

void require_affordable_cells(const Model &model) {
  const unsigned degree = first_degree(model, true) + degree_step_in(model.dim);
  double n_points = model.dim > 1 ? 1.0 / Team::current().size : 1;
  for (const unsigned n_cells : model.problem.discretization.cells)
    n_points *= n_cells * (degree + 1.0);
  if (n_points > most_points && !model.problem.mesh && model.has_diffusion &&
      model.problem.scheme == FokkerPlanckScheme::conforming)
    throw InputError(keys::cells,
                     std::format("at degree {}, which checks the result, these cells have {:.3g} "
                                 "quadrature points a rank, and the limit is {:.3g}",
                                 degree, n_points, most_points));
}

Refined refine_to_tolerance(const Model &model, const Task &task, FittedMesh mesh, Budget &budget,
                            Observer &observer, Rarity rarity) {
  return Refinement(model, task, std::move(mesh), budget, observer, rarity).run_within_limits();
}

} // namespace rhoflow::conforming
