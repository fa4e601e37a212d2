#include "solvers/liouville/ladder.h"
#include "solvers/liouville/watersheds.h"
#include "solvers/numerics/parallel.h"

#include <fmt/core.h>

#include <atomic>
#include <utility>

namespace rhoflow {
namespace {

constexpr std::size_t n_replicas = 7;
constexpr double n_standard_errors = 3;
constexpr double companion_fineness = 6;
constexpr double finest_accuracy = 1e-13;
constexpr Index max_points = 1 << 21;
/// Frames are kept only from solves up to this size; pictures need no more.
constexpr Index max_frame_points = 1 << 15;

/// Each rung solves the problem on several shifts of one lattice rule. Their scatter gives the
/// sampling error. A companion repeats the first shift with finer steps, modes and splines, and its
/// difference corrects their mean and bounds the rest.
class CharacteristicsLadder : public Ladder {
public:
  explicit CharacteristicsLadder(const Survey &survey)
      : survey(survey), accuracy(std::max(survey.first_accuracy(), 1e-8)),
        upcoming_work((n_replicas + 1) * survey.trajectory.work), hoped_work(upcoming_work) {}

  void climb(Observer &observer) override {
    std::vector<Trajectory> solves = solve_all(observer);
    Approximation next{solves.front(), {}, description};
    if (next.trajectory.frames.empty() && result)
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
    double systematic = 0;
    for (std::size_t i = 0; i < next.trajectory.values.size(); ++i) {
      Matrix replicas(solves[0].values[i].size(), n_replicas);
      for (std::size_t r = 0; r < n_replicas; ++r)
        replicas.col(r) = solves[r].values[i];
      const Vector mean = replicas.rowwise().mean();
      Vector &corrected = next.trajectory.values[i] =
          mean + solves.back().values[i] - replicas.col(0);
      corrected[1] = std::max(corrected[1], 0.0);
      sampling_errors.emplace_back((replicas.colwise() - mean).rowwise().norm() *
                                   n_standard_errors / std::sqrt(n_replicas * (n_replicas - 1)));
      other_errors.push_back(discretization_error(solves.front(), solves.back(), i));
      next.errors.emplace_back(sampling_errors.back() + other_errors.back());
      // Points that change sides at a watershed show in both errors, and more points cure that.
      const auto share = [&](const Vector &error) {
        return error.cwiseQuotient(next.trajectory.allowed[i]).maxCoeff();
      };
      systematic =
          std::max(systematic, share(other_errors.back()) - 0.2 * share(sampling_errors.back()));
    }
    const double sampling = next.largest_share(sampling_errors);
    const double other = next.largest_share(other_errors);
    observer.detail(
        fmt::format("{}: error / allowed is {:.2g} from sampling and {:.2g} from the rest",
                    description, sampling, other));
    const bool modes_are_at_limit = !improves_modes(solves.front(), solves.back());
    if (!result || result->trajectory.failure || next.excess() < result->excess())
      result = std::move(next);
    plan(sampling, other, systematic, work, modes_are_at_limit);
  }

  double next_work() const override { return upcoming_work; }
  double remaining_work() const override { return hoped_work; }

private:
  /// The replicas, then the companion.
  std::vector<Trajectory> solve_all(Observer &observer) {
    const MeanFieldModel &model = survey.model;
    if (model.problem.dimension() == 2 && n_points >= 8192 && !std::exchange(sought_jumps, true)) {
      jumps = find_watersheds(survey);
      n_points = jumps ? n_points : std::min(n_points, 16 * last_points);
    }
    const NestedLattices lattices(n_points, model.problem.dimension(), jumps ? &*jumps : nullptr);
    const WeightedPoints first_start = model.initial_points(lattices.points(1));
    n_carried = first_start.weights.size();

    const double fine_accuracy = accuracy / companion_fineness;
    const PointField &field = survey.field(survey.modes(accuracy), accuracy, n_carried);
    const PointField &fine_field =
        survey.field(survey.modes(fine_accuracy), fine_accuracy, n_carried);
    description =
        fmt::format("characteristics, {} x {} points{}, {}, accuracy {:.1e}", n_replicas, n_carried,
                    n_carried < n_points ? fmt::format(" worth {}", n_points) : "",
                    field.description(), accuracy);

    const std::string task = fmt::format("Solving with {} points", n_replicas * n_carried);
    const auto &surveyed = survey.trajectory.history.times;
    std::atomic<std::size_t> n_steps_done = 0;
    std::vector<Trajectory> solves(n_replicas + 1);
    parallel_for(solves.size(), [&](std::size_t task_index) {
      // The companion takes longest, so it starts first.
      const std::size_t r = n_replicas - task_index;
      // Progress is counted in the survey's steps, since time itself passes ever faster.
      std::size_t own_steps = 0;
      const auto report = [&](double time, const PointsView &) {
        for (; own_steps < surveyed.size() && surveyed[own_steps] <= time; ++own_steps)
          ++n_steps_done;
        observer.progress(task, 1.0 * n_steps_done / (solves.size() * surveyed.size()));
      };
      const bool is_companion = r == n_replicas;
      solves[r] =
          carry(model, is_companion ? fine_field : field,
                r % n_replicas == 0 ? first_start : model.initial_points(lattices.points(1 + r)),
                {is_companion ? fine_accuracy : accuracy, survey.n_times(),
                 2e10 + 4 * upcoming_work, r == 0 && n_carried <= max_frame_points, report});
    });
    return solves;
  }

  static bool improves_modes(const Trajectory &own, const Trajectory &finer) {
    return finer.modes->error < own.modes->error / 2;
  }

  /// What the correction leaves is the companion's own error, nominally a fifth of the difference.
  Vector discretization_error(const Trajectory &own, const Trajectory &finer,
                              std::size_t time) const {
    const Vector &allowed = own.allowed[time];
    const double unchecked = improves_modes(own, finer) ? 0 : own.modes->error / 8;
    Vector floor =
        (0.1 * accuracy + unchecked + 1e-14) * allowed / survey.model.problem.tolerance.value;
    floor[0] = 1e-14;
    return 0.75 * pooled_difference(own.values[time], finer.values[time], allowed) + floor;
  }

  void plan(double sampling, double other, double systematic, double work,
            bool modes_are_at_limit) {
    const double old_accuracy = accuracy;
    // Around kinks, a few hundred points make any two solves differ at random.
    const bool is_noise = !survey.model.unit.is_smooth && last_sampling == 0 && sampling > 1;
    if (!is_noise && (systematic > 0.25 || other > 1 + 2 * sampling) &&
        (!modes_are_at_limit || n_stalls++ == 0))
      accuracy = std::max(finest_accuracy, accuracy / std::clamp(systematic / 0.12, 2.0, 10.0));
    work *= std::pow(old_accuracy / accuracy, 0.3);

    const double seen_order =
        std::log(last_sampling / sampling) / std::log(1.0 * n_points / last_points);
    // If more points hardly help, there are jumps that the nested lattices do not know of.
    if (jumps && was_nested && n_points >= 4 * last_points && seen_order < 0.3) {
      jumps.reset();
      n_points = n_carried;
    }
    was_nested = jumps.has_value();
    last_sampling = sampling;
    last_points = n_points;

    // Nested lattices make extra points cheap, so the first step onto them is a bold one.
    const bool may_nest = survey.model.problem.dimension() == 2 && !sought_jumps;
    const double left_over =
        accuracy < old_accuracy ? sampling : std::max(sampling, (sampling + other) / 1.5);
    const double wanted = left_over / (may_nest && sampling > 5 ? 0.3 : 0.55);
    const double order = std::isfinite(seen_order) ? std::clamp(seen_order, 0.8, 2.0) : 0.8;
    const double most = std::min({may_nest && sampling < 200 ? 256.0 : 16.0,
                                  1.0 * max_points / n_carried, 0.95 * max_work / work});
    const double factor = std::min(std::max(std::pow(wanted, 1 / order), 1.5), most);
    if (factor >= 1.3 && (wanted > 1 || accuracy == old_accuracy))
      n_points = 256 * static_cast<Index>(factor * n_points / 256);

    const bool is_stuck =
        accuracy == old_accuracy && (n_points == last_points || (systematic > 1 && !is_noise));
    upcoming_work = is_stuck ? infinity : work * n_points / last_points;
    hoped_work = std::max(upcoming_work, work * std::pow(wanted, 1 / (order + 0.4)));
  }

  const Survey &survey;
  Index n_points = 512; ///< Of the finest lattice.
  Index n_carried = 0;  ///< In a replica of the last rung.
  double accuracy;
  std::optional<JumpMap> jumps;
  bool sought_jumps = false;
  bool was_nested = false;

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
