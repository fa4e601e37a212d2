#include "solvers/liouville/dg_density.h"
#include "solvers/liouville/dg_solve.h"
#include "solvers/liouville/ladder.h"
#include "solvers/problem/input_error.h"

#include <format>

namespace rhoflow {
namespace {

constexpr double max_unknowns = 2e7;
constexpr double widening = 0.12; ///< On each side, as a share of the box.

unsigned degree_for(const DgDesign &design) {
  const MeanFieldProblem &problem = design.survey.model.problem;
  const bool is_tight = problem.tolerance.value < (problem.noise.temperature > 0 ? 2e-5 : 3e-7);
  return problem.discretization.degree.value_or(is_tight || design.needs_tails ? 7 : 5);
}

/// Each rung refines the mesh, the steps and the modes together, and widens the box. The error is
/// estimated from the last three rungs.
class DgLadder : public Ladder {
public:
  DgLadder(const Survey &survey, Approximation witness, bool resolved_only)
      : design(survey), problem(survey.model.problem), witness(std::move(witness)),
        resolved_only(resolved_only) {
    if (!problem.discretization.cells.empty() &&
        resolution(2).n_unknowns() > for_all_ranks(max_unknowns))
      throw InputError(keys::cells,
                       std::format("with the finer mesh that checks it, this needs more "
                                   "than the limit of {:.0f} unknowns",
                                   for_all_ranks(max_unknowns)));
  }

  void climb(Observer &observer) override {
    const DgResolution current = resolution(level);
    const double end = design.survey.end_time();
    const std::string task = std::format("Solving with {:.0f} unknowns", current.n_unknowns());
    const double accuracy = design.survey.first_accuracy() / (level % 2 == 0 ? 8 : 1);
    // The first two rungs are only there to judge the third.
    const double max_negative_mass =
        resolved_only ? max_resolved_negative_mass * (level < 2 ? 5 : 1) : infinity;
    DgSolution solution = solve_dg(
        design, current, design.survey.modes(accuracy), max_negative_mass, design.survey.n_times(),
        [&](double time) { observer.progress(task, time / end); }, observer.journal());
    rungs.push_back(solution.trajectory.values);
    ++level;

    const bool has_failed = solution.trajectory.failure.has_value();
    const bool is_check = has_fixed_mesh() && level == 3;
    auto errors = estimate_errors(solution);
    const bool has_escaped = level >= 3 && !has_fixed_mesh() && !widen_box(solution, errors);
    if (is_check)
      add_distance_to(solution.trajectory, errors);
    else {
      result = {std::move(solution.trajectory), errors, current.description()};
      space = solution.space;
      const auto &times = result->trajectory.history.times;
      result->resolution = {
          static_cast<std::uint64_t>(current.n_unknowns()),
          static_cast<std::uint64_t>(space->n_whole_columns() * current.cells.back()),
          current.degree};
      for (std::size_t i = 1; i < times.size(); ++i)
        result->resolution.time_step =
            std::max(result->resolution.time_step, times[i] - times[i - 1]);
      densities = std::move(solution.densities);
    }
    const double negative =
        solution.negative_mass.empty() ? 0 : std::ranges::max(solution.negative_mass);
    gave_up =
        is_check || has_escaped || (resolved_only && (has_failed || negative > max_negative_mass));
    if (gave_up && !is_check && !has_escaped)
      result.reset();
    observer.detail(std::format("{}: error / allowed is {:.2g}, negative mass {:.1e}",
                                current.description(), result ? result->excess() : infinity,
                                negative));
  }

  double next_work() const override {
    const DgResolution next = resolution(level);
    return gave_up || next.n_unknowns() > for_all_ranks(max_unknowns) ? infinity
                                                                      : design.work(next);
  }

  /// Hopes for order six.
  double remaining_work() const override {
    const double excess = level >= 3 && result ? result->excess() : 1;
    const int n_rungs = std::clamp(std::ceil(std::log(excess) / std::log(8)), 1.0, 20.0);
    double work = next_work();
    for (int later = level + 1; later < std::max(3, level + n_rungs); ++later)
      work += design.work(resolution(later));
    return work;
  }

  std::optional<Vector> density(std::size_t frame, const UniformGrid &grid) const override {
    return frame < densities.size() ? std::optional(space->sample(densities[frame], grid))
                                    : std::nullopt;
  }

  void show_densities(Observer &observer) const override {
    for (std::size_t frame = 0; frame < densities.size(); ++frame)
      observer.density(problem.frame_times()[frame], DgDensity(*space, densities[frame]));
  }

private:
  bool has_fixed_mesh() const { return !problem.discretization.cells.empty(); }

  /// A mesh that the user fixed is rung 1, between a coarser and a finer one.
  DgResolution resolution(int rung) const {
    DgResolution chosen = design.resolution(degree_for(design), rung);
    chosen.margin += widening * n_widenings;
    if (has_fixed_mesh())
      for (std::size_t axis = 0; axis < chosen.cells.size(); ++axis)
        chosen.cells[axis] =
            std::ceil(problem.discretization.cells[axis] * std::pow(1.5, rung - 1));
    if (problem.discretization.time_step)
      chosen.step_factor = std::pow(1.5, has_fixed_mesh() ? 1 - rung : -rung);
    return chosen;
  }

  /// The walls keep in what should have left. That is taken to be as much as lies beside them.
  Vector truncation_error(const DgSolution &solution, std::size_t time) const {
    const Vector &beside = solution.beside_walls[time];
    Vector errors = beside[0] / problem.tolerance.value * solution.trajectory.allowed[time];
    errors.segment(2, beside.size() - 1) += beside.tail(beside.size() - 1);
    return errors;
  }

  /// Moves the next rung's walls out if they matter. If that has not helped so far, the results
  /// that they spoil may be infinite, and it returns false.
  bool widen_box(const DgSolution &solution, std::vector<Vector> &errors) {
    constexpr double harmless_share = 0.3;
    constexpr int max_widenings = 3;
    bool matter = false;
    bool spoil = false;
    for (std::size_t i = 0; i < errors.size(); ++i) {
      const Vector shares =
          truncation_error(solution, i).cwiseQuotient(solution.trajectory.allowed[i]);
      matter = matter || shares.maxCoeff() > harmless_share;
      const Eigen::ArrayX<bool> is_spoilt = shares.array() > 1;
      if (n_widenings == max_widenings && is_spoilt.any()) {
        errors[i] = is_spoilt.select(infinity, errors[i]);
        spoil = true;
      }
    }
    n_widenings += matter && n_widenings < max_widenings ? 1 : 0;
    return !spoil;
  }

  /// While the density is resolved, errors fall fast and the last change bounds what is left.
  /// After that they fall erratically, at first order or less.
  std::vector<Vector> estimate_errors(const DgSolution &solution) const {
    const Trajectory &latest = solution.trajectory;
    std::vector<Vector> errors;
    bool is_resolved = true;
    for (std::size_t i = 0; i < latest.values.size(); ++i) {
      const Vector &allowed = latest.allowed[i];
      const auto change = [&](std::size_t rungs_ago) -> Vector {
        const auto &coarser = rungs[rungs.size() - 2 - rungs_ago];
        const auto &finer = rungs[rungs.size() - 1 - rungs_ago];
        return i < std::min(coarser.size(), finer.size())
                   ? pooled_difference(finer[i], coarser[i], allowed,
                                       problem.observables.averages.size())
                   : Vector::Constant(allowed.size(), infinity);
      };
      is_resolved = is_resolved && solution.negative_mass[i] <= max_resolved_negative_mass &&
                    !design.has_features;
      Vector floor = (0.1 * latest.modes->error / problem.tolerance.value + 0.02) * allowed;
      floor += input_rule_error(latest, i, problem.tolerance) + truncation_error(solution, i);
      floor[0] = 1e-13;
      if (rungs.size() < 3)
        errors.emplace_back(Vector::Constant(allowed.size(), infinity));
      else if (is_resolved)
        errors.emplace_back(floor + change(0).cwiseMax(0.05 * change(1)));
      else
        errors.emplace_back(floor + (design.survey.model.unit.is_smooth ? 2 : 3) *
                                        change(0).cwiseMax(0.5 * change(1)));
      // Meshes that all miss the same feature agree with each other, but not with the witness.
      if (i < witness.errors.size())
        errors.back() = errors.back().cwiseMax(
            (latest.values[i] - witness.trajectory.values[i]).cwiseAbs() - 3 * witness.errors[i]);
    }
    return errors;
  }

  /// Gives the fixed mesh's results their errors: the distance to the finer ones, plus theirs.
  void add_distance_to(const Trajectory &finer, const std::vector<Vector> &finer_errors) {
    for (std::size_t i = 0; i < std::min(result->errors.size(), finer_errors.size()); ++i)
      result->errors[i] =
          (result->trajectory.values[i] - finer.values[i]).cwiseAbs() + finer_errors[i];
  }

  DgDesign design;
  const MeanFieldProblem &problem;
  Approximation witness;
  bool resolved_only;
  int level = 0;
  int n_widenings = 0;
  bool gave_up = false;
  std::vector<std::vector<Vector>> rungs; ///< The values of each.
  std::shared_ptr<const DgSpace> space;
  std::vector<std::vector<double>> densities;
};

} // namespace

std::unique_ptr<Ladder> dg_ladder(const Survey &survey, Approximation witness, bool resolved_only) {
  return std::make_unique<DgLadder>(survey, std::move(witness), resolved_only);
}

} // namespace rhoflow
