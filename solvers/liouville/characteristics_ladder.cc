#include "solvers/liouville/ladder.h"
#include "solvers/numerics/parallel.h"

#include <fmt/core.h>

#include <atomic>

namespace rhoflow {
namespace {

constexpr std::size_t n_replicas = 7;
constexpr double n_standard_errors = 3;
constexpr double companion_coarseness = 8;
constexpr double finest_accuracy = 1e-13;
constexpr Index max_points = 1 << 21;
/// Frames are kept only from solves up to this size; pictures need no more.
constexpr Index max_frame_points = 1 << 14;

/// Each rung solves the problem on several shifts of one lattice. Their scatter gives the sampling
/// error. A companion repeats the first shift with coarser steps, modes and splines, and its
/// difference gives the rest.
class CharacteristicsLadder : public Ladder {
public:
  explicit CharacteristicsLadder(const Survey &survey)
      : survey(survey), accuracy(survey.first_accuracy()),
        upcoming_work((n_replicas + 1) * survey.trajectory.work), hoped_work(upcoming_work) {}

  void climb(Observer &observer) override {
    std::vector<Trajectory> solves = solve_all(observer);
    Approximation next{solves.front(), {}, description};
    if (result && n_points > max_frame_points)
      next.trajectory.frames = std::move(result->trajectory.frames);
    double work = 0;
    for (const Trajectory &solve : solves) {
      work += solve.work;
      if (solve.values.size() < next.trajectory.values.size()) {
        next.trajectory.values.resize(solve.values.size());
        next.trajectory.failure = solve.failure;
      }
    }

    std::vector<Vector> sampling_errors;
    std::vector<Vector> other_errors;
    for (std::size_t i = 0; i < next.trajectory.values.size(); ++i) {
      Matrix replicas(solves[0].values[i].size(), n_replicas);
      for (std::size_t r = 0; r < n_replicas; ++r)
        replicas.col(r) = solves[r].values[i];
      const Vector mean = next.trajectory.values[i] = replicas.rowwise().mean();
      sampling_errors.emplace_back((replicas.colwise() - mean).rowwise().norm() *
                                   n_standard_errors / std::sqrt(n_replicas * (n_replicas - 1)));
      other_errors.push_back(discretization_error(solves.front(), solves.back(), i));
      next.errors.emplace_back(sampling_errors.back() + other_errors.back());
    }
    const double sampling = next.largest_share(sampling_errors);
    const double other = next.largest_share(other_errors);
    observer.detail(
        fmt::format("{}: error / allowed is {:.2g} from sampling and {:.2g} from the rest",
                    description, sampling, other));
    result = std::move(next);
    plan(sampling, other, work);
  }

  double next_work() const override { return upcoming_work; }
  double remaining_work() const override { return hoped_work; }

private:
  /// The replicas, then the companion.
  std::vector<Trajectory> solve_all(Observer &observer) {
    const MeanFieldModel &model = survey.model;
    const auto modes = survey.modes(accuracy);
    const double coarse_accuracy = companion_coarseness * accuracy;
    const PointField field(model, modes, survey.visited, accuracy, n_points);
    const PointField coarse_field(model, survey.modes(companion_coarseness * modes->error),
                                  survey.visited, coarse_accuracy, n_points);
    description = fmt::format("characteristics, {} x {} points, {}, accuracy {:.1e}", n_replicas,
                              n_points, field.description(), accuracy);

    const Lattice lattice(n_points, model.problem.dimension());
    const std::string task = fmt::format("Solving with {} points", n_replicas * n_points);
    const auto &surveyed = survey.trajectory.history.times;
    std::atomic<std::size_t> n_steps_done = 0;
    std::vector<Trajectory> solves(n_replicas + 1);
    parallel_for(solves.size(), [&](std::size_t r) {
      // Progress is counted in the survey's steps, since time itself passes ever faster.
      std::size_t own_steps = 0;
      const auto report = [&](double time, const PointsView &) {
        for (; own_steps < surveyed.size() && surveyed[own_steps] <= time; ++own_steps)
          ++n_steps_done;
        observer.progress(task, 1.0 * n_steps_done / (solves.size() * surveyed.size()));
      };
      const bool is_companion = r == n_replicas;
      solves[r] = carry(model, is_companion ? coarse_field : field,
                        model.initial_points(lattice, 1 + r % n_replicas),
                        {is_companion ? coarse_accuracy : accuracy, survey.n_times(),
                         1e10 + 10 * upcoming_work / n_replicas,
                         r == 0 && n_points <= max_frame_points, report});
    });
    return solves;
  }

  /// The companion's error is nominally eight times ours, and is taken to be three times.
  Vector discretization_error(const Trajectory &fine, const Trajectory &coarse,
                              std::size_t time) const {
    const Vector &allowed = fine.allowed[time];
    const Vector sizes = allowed / survey.model.problem.tolerance.value;
    Vector floor = (0.25 * fine.modes->error + 1e-14) * sizes;
    floor[0] = 1e-14;
    return pooled_difference(fine.values[time], coarse.values[time], allowed) / 2 + floor;
  }

  void plan(double sampling, double other, double work) {
    const Index old_points = n_points;
    const double old_accuracy = accuracy;
    // A point that changes sides at a watershed also shows in `other`, and more points cure that.
    const bool modes_can_improve = result->trajectory.modes->error <= accuracy;
    if (other > 0.3 * std::max(1.0, sampling) && (modes_can_improve || n_stalls++ == 0))
      accuracy = std::max(finest_accuracy, accuracy / std::clamp(other / 0.15, 2.0, 30.0));

    const double wanted = sampling / 0.7;
    const double order = std::clamp(
        std::log(last_sampling / sampling) / std::log(1.0 * n_points / last_points), 0.75, 2.0);
    const double usual_order = last_points < n_points && order > 0 ? order : 0.85;
    if (sampling > 0.55 || accuracy == old_accuracy) {
      const double factor = std::clamp(std::pow(wanted, 1 / usual_order), 1.5, 16.0);
      n_points = std::min<Index>(max_points, 256 * std::ceil(factor * n_points / 256));
    }
    const bool is_stuck =
        accuracy == old_accuracy && (n_points == old_points || other > sampling + 1);
    const double work_factor = std::pow(old_accuracy / accuracy, 0.3);
    upcoming_work = is_stuck ? infinity : work * work_factor * n_points / old_points;
    hoped_work = std::max(upcoming_work, work * std::pow(wanted, 1 / (usual_order + 0.3)));
    last_sampling = sampling;
    last_points = old_points;
  }

  const Survey &survey;
  Index n_points = 512;
  double accuracy;
  double upcoming_work;
  double hoped_work;
  Index last_points = n_points;
  double last_sampling = 0;
  unsigned n_stalls = 0;
  std::string description;
};

} // namespace

std::unique_ptr<Ladder> characteristics_ladder(const Survey &survey) {
  return std::make_unique<CharacteristicsLadder>(survey);
}

} // namespace rhoflow
