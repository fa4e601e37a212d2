#include "solvers/fokker_planck/refinement.h"

#include "meshes/curved_cells.h"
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
constexpr double allowed_leak = 0.25;
constexpr const char *escape =
    "mass escapes from every box within the solver's limits, as in a blow-up";

unsigned degree_step_in(unsigned dim) {
  return dim == 3 ? 1 : 2;
}

/// The differences between two solutions, as errors of one of them.
struct Comparison {
  Results results;
  double worst = 0; ///< The largest error, in units of the error aimed at.
  std::string worst_name;
};

Comparison compare(const Solution &reported, const Solution &other, double safety) {
  const Level &level = *reported.level;
  const Tolerance aim{std::max(level.model.problem.tolerance.value, least_tolerance)};
  const auto difference = [&](std::size_t k) {
    const double gap = std::abs(reported.readings[k].value - other.readings[k].value);
    return gap == 0 ? 0 : safety * gap / reported.readings[k].allowed(aim);
  };
  // Two degrees may agree on one quantity by chance, but hardly on all.
  std::map<double, double> worst_at;
  for (std::size_t k = 0; k < reported.readings.size(); ++k)
    worst_at[reported.readings[k].time] =
        std::max(worst_at[reported.readings[k].time], difference(k));
  const double shared = reported.assessment.total_leak() + level.accuracy / aim.value;
  const double by_chance = level.has_unfitted_interfaces ? 0.5 : 0.1;

  Comparison comparison;
  for (std::size_t k = 0; k < reported.readings.size(); ++k) {
    const Reading &reading = reported.readings[k];
    const bool is_conserved = reading.quantity == "mass" && level.model.is_closed();
    // A late time is a long multiple of a rounded period.
    const double phase = reading.time < infinity
                             ? 1e-15 * reading.time / level.model.problem.period.value_or(infinity)
                             : 0;
    const double share =
        is_conserved ? (std::abs(reading.value - 1) + 1e-15) / aim.value + (shared > 1 ? shared : 0)
                     : std::max(difference(k), by_chance * worst_at[reading.time]) + shared +
                           phase / aim.value;
    comparison.results.estimates.push_back({reading.quantity, reading.time, reading.value,
                                            share * reading.allowed(aim),
                                            reading.allowed(level.model.problem.tolerance)});
    if (!(share <= comparison.worst)) {
      comparison.worst = std::isnan(share) ? infinity : share;
      comparison.worst_name = std::format("{} at t = {:g}", reading.quantity, reading.time);
    }
  }
  if (const double negative = reported.assessment.worst_negative_mass / aim.value; negative > 1) {
    comparison.results.shortfall = std::format("the negative mass is {:.1e}", negative * aim.value);
    if (negative > comparison.worst)
      std::tie(comparison.worst, comparison.worst_name) = std::pair(negative, "negative mass");
  }
  return comparison;
}

/// Whether the flow through the middle of a side of the box is fast, outward, and grows faster
/// than the distance, so that it may reach infinity.
bool rushes_out(const Model &model, const Box &box, unsigned side) {
  const unsigned d = side / 2;
  const double sign = side % 2 == 0 ? -1 : 1;
  if (std::isfinite(sign > 0 ? model.domain[d].upper : model.domain[d].lower))
    return false;
  Columns points;
  for (const Interval &range : box)
    points.emplace_back(3, range.lower + 0.499 * range.width());
  for (unsigned k = 1; k < 3; ++k)
    points[d][k] += 0.249 * k * sign * box[d].width();
  const Samples along = model.velocity(points, 0)[d];
  const std::array speed{sign * along[0], sign * along[1], sign * along[2]};
  return speed[2] * model.last_finite_time() > 10 * box[d].width() && speed[2] > speed[1] &&
         speed[2] - speed[1] > 1.05 * (speed[1] - speed[0]);
}

class Refinement {
public:
  Refinement(const Model &model, const Task &task, FittedMesh any_mesh, Budget &budget,
             Observer &observer)
      : model(model), task(task), fixed(model.problem.discretization), mesh(std::move(any_mesh)),
        budget(budget), observer(observer), degree(first_degree(model, mesh.is_grid())),
        degree_step(degree_step_in(model.dim)),
        highest_degree(fixed.cells.empty() ? std::min(degree + 4, max_degree) : max_degree),
        tolerance(std::max(model.problem.tolerance.value, least_tolerance)),
        accuracy(0.03 * tolerance) {}

  Refined run() {
    SolutionPointer coarse = adapted_solution();
    while (!coarse->stall) {
      if (is_at_limit && coarse->assessment.total_leak() * tolerance > 0.1 && !best.has_estimates)
        return give_up(coarse, escape);
      const SolutionPointer fine = solve(degree + degree_step, 0.1 * accuracy);
      if (fine->stall)
        return give_up(fine, *fine->stall);
      const double worst = record(coarse, fine);
      if (worst <= 1)
        return best;
      // Where mass has rushed out once, a density that is far from converged may only hide it.
      if (n_overflows > 0 && n_fruitless > 0 && best_worst > 10) {
        best = {};
        return give_up(overflowing, escape);
      }
      if (const auto reason = reason_to_stop())
        return give_up(fine, *reason);
      coarse = next_coarse_solution(*coarse, fine, worst);
      if (!coarse)
        return give_up(fine, *reason_to_stop());
    }
    return give_up(coarse, *coarse->stall);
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
    degree = last.degree - degree_step;

    if (const SolutionPointer lower = solve(degree, accuracy); !lower->stall)
      record(lower, last.solution);
  }

private:
  const Model &model;
  const Task &task;
  const Discretization &fixed;
  FittedMesh mesh;
  Budget &budget;
  Observer &observer;
  unsigned degree;
  unsigned degree_step;
  unsigned highest_degree;
  double tolerance;
  double accuracy;
  /// The measured ratio of errors to the assessment's excess.
  double calibration = 1;
  double last_work = 0;
  double last_n_points = 1;
  unsigned n_adaptations = 0;
  unsigned n_extensions = 0;
  unsigned n_escapes = 0; ///< Extensions in a row after which the limit still fills the box.
  unsigned n_overflows = 0;
  unsigned n_fruitless = 0;
  bool is_at_limit = false;
  SolutionPointer overflowing; ///< The last one whose mass rushed out of its box.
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
    level->accuracy = std::max(any_accuracy, 1e-14);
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
    for (unsigned side = 0; side < 6; ++side)
      if (solution->level->rushes_out[side] && solution->assessment.leak[side] * tolerance > 0.1) {
        overflowing = solution;
        ++n_overflows;
      }
    last_work = budget.spent() - work_before;
    last_n_points = n_points(mesh.mesh(), any_degree);
    observer.detail(std::format(
        "  {} cells, degree {}, {} unknowns: excess {:.2g}, leak {:.2g}, work {:.2g}",
        mesh.mesh().cells.size(), any_degree, solution->level->space->n_whole_nodes,
        solution->assessment.total_excess(), solution->assessment.total_leak(), last_work));
    return solution;
  }

  void describe_fit(Level &level) const {
    const Box box = model.problem.mesh ? model.domain : mesh.box();
    for (unsigned d = 0; d < model.dim; ++d)
      level.box_widths[d] = box[d].width();
    for (unsigned side = 0; side < 2 * model.dim && !model.problem.mesh; ++side)
      level.rushes_out[side] = rushes_out(model, box, side);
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

  /// Solves until the box and the mesh look adequate, or adapting stops helping.
  SolutionPointer adapted_solution() {
    double least_excess = infinity;
    for (int n_useless = 0;;) {
      SolutionPointer solution = solve(degree, accuracy);
      const double excess = calibration * solution->assessment.total_excess();
      if (budget.left() < 0)
        return solution;
      if (solution->assessment.total_leak() > allowed_leak && excess > 5 && mesh.is_grid())
        adapt(*solution);
      if (extend_box(*solution)) {
        least_excess = infinity;
        continue;
      }
      if (n_overflows > 3)
        return solution;
      n_useless = excess < 0.7 * least_excess && !solution->stall ? 0 : n_useless + 1;
      least_excess = std::min(least_excess, excess);
      // A layer far thinner than its cell looks no better for several rounds. A stall on a coarse
      // mesh is most often the mesh's fault.
      const int patience = excess * tolerance > 1e-5 ? 14 : 3;
      if ((excess < 15 && !solution->stall) || n_useless > patience || !adapt(*solution))
        return solution;
    }
  }

  bool change_mesh(const std::function<void(FittedMesh &)> &change) {
    const PhaseTimer timer(observer, "meshing");
    FittedMesh changed = mesh;
    change(changed);
    is_at_limit = !can_afford(changed.mesh(), degree);
    if (!is_at_limit)
      mesh = std::move(changed);
    return !is_at_limit;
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
    const Assessment &assessment = solution.assessment;
    if (!(assessment.total_leak() > allowed_leak))
      return false;
    n_escapes = solution.limit_leak * tolerance > 1e-2 ? n_escapes + 1 : 0;
    if (n_escapes > 9)
      throw InputError(
          keys::output_times,
          model.is_closed()
              ? "there is no stationary state with finite averages: the density keeps "
                "spreading however far the domain is extended; remove inf, or add walls"
              : "the mean exit time is infinite, because mass wanders off instead of "
                "being absorbed; remove inf, or add a wall");
    // A wider box does not hold what runs off to infinity.
    if (++n_extensions > 32 || n_overflows > 3) {
      is_at_limit = true;
      return false;
    }
    // A tail that has nearly died out needs little more room.
    std::array<double, 6> widths{};
    for (unsigned side = 0; side < 6; ++side)
      if (const double leak = assessment.leak[side]; leak > 0.1 * allowed_leak) {
        const double fallen = std::max(1.0, -std::log(leak * tolerance));
        const double needed = std::log(leak / (0.02 * allowed_leak));
        widths[side] = std::clamp(0.5 * needed / fallen, 0.08, n_extensions > 3 ? 3.0 : 0.7);
      }
    return change_mesh([&](FittedMesh &changed) { changed.extend(widths); });
  }

  double record(const SolutionPointer &coarse, const SolutionPointer &fine) {
    // Slow convergence makes the difference a smaller part of the error.
    const double gain = std::sqrt(
        std::min(0.64, fine->assessment.total_excess() / coarse->assessment.total_excess()));
    const double safety =
        std::max(gain / (1 - gain),
                 fine->level->has_unfitted_interfaces ? 3 : (model.potential_has_roots ? 2.5 : 1));
    const SolutionPointer &reported = fixed.degree ? coarse : fine;
    Comparison comparison =
        fixed.degree ? compare(*coarse, *fine, 1.5 * safety) : compare(*fine, *coarse, safety);
    observer.detail(std::format("  worst error: {:.2g} tolerances, in {}", comparison.worst,
                                comparison.worst_name));
    n_fruitless = comparison.worst < 0.7 * best_worst ? 0 : n_fruitless + 1;
    if (comparison.worst < best_worst || !best.has_estimates) {
      best_worst = comparison.worst;
      best = {reported, std::move(comparison.results), summary(*reported), true};
    }
    return comparison.worst;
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
    if (is_at_limit)
      return "a finer mesh or a wider box would pass the solver's limits on work and memory";
    if (n_fruitless >= 5)
      return "refining no longer lowers the error";
    return std::nullopt;
  }

  /// Raises the degree if that is likely to be enough, and else refines the mesh. None if
  /// neither can be afforded.
  SolutionPointer next_coarse_solution(const Solution &coarse, const SolutionPointer &fine,
                                       double worst) {
    accuracy *= 0.3;
    if (extend_box(*fine))
      return adapted_solution();
    calibration = worst / coarse.assessment.total_excess();
    const double expected = calibration * fine->assessment.total_excess();
    const bool may_raise = !fixed.degree && degree + degree_step <= highest_degree;
    if (may_raise && (expected < 0.8 || !fixed.cells.empty()) &&
        can_afford(mesh.mesh(), degree + degree_step)) {
      degree += degree_step;
      calibration = std::min(calibration, 1e5);
      return fine;
    }
    calibration = std::min(3 * calibration * std::pow(4, n_fruitless), 1e5);
    n_adaptations = std::max(n_adaptations, 3U);
    if (!adapt(coarse))
      is_at_limit = true;
    return is_at_limit ? nullptr : adapted_solution();
  }

  Refined give_up(const SolutionPointer &latest, const std::string &reason) {
    if (!best.has_estimates)
      best.solution = latest;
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
                            Observer &observer) {
  return Refinement(model, task, std::move(mesh), budget, observer).run_within_limits();
}

} // namespace rhoflow::conforming
