#include "solvers/formula/phrases.h"
#include "solvers/liouville/dean_increments.h"
#include "solvers/liouville/dean_kicks.h"
#include "solvers/liouville/ladder.h"
#include "solvers/liouville/narrow_averages.h"
#include "solvers/liouville/watersheds.h"
#include "solvers/numerics/bookmark.h"
#include "solvers/numerics/parallel.h"
#include "solvers/numerics/resource_limits.h"

#include <atomic>
#include <format>

namespace rhoflow {
namespace {

constexpr std::size_t n_replicas = 7;
/// For the quantity that scatters most beside its tolerance. Its standard error is the largest of
/// several, and so seldom too small.
constexpr double n_standard_errors = 3;
/// The same beside a jump or a narrow feature. The error is then spread over too many waves for the
/// choice of shifts to cancel it, and a run that stops at the first small scatter needs a margin.
constexpr double n_standard_errors_if_rough = 5;
/// For the others, up to that bar: Student's quantile for covering 50 at once, 19 times in 20.
constexpr double n_standard_errors_for_all = 6;
constexpr double companion_fineness = 6;
constexpr double finest_accuracy = 1e-13;
constexpr Index max_points = 1 << 21;
/// Frames are kept only from solves up to this size; pictures need no more.
constexpr Index max_frame_points = 1 << 15;

/// Up to this size, each rank does some of the solves whole. Larger ones are split among all.
constexpr Index max_unsplit_points = 1 << 16;

/// One solve on one shift of the lattice.
struct ShiftedSolve : Trajectory {
  std::vector<Vector> unseen = {}; ///< Beside `values`: what all replicas could miss alike.
  double start_mass = 0;           ///< Its estimate of the integral of the start's formula.

  template <class Archive>
  void serialize(Archive &archive) {
    Trajectory::serialize(archive);
    archive(unseen, start_mass);
  }
};

/// Each rung solves the problem on several shifts of one lattice rule. Their scatter gives the
/// sampling error. A companion repeats the first shift with finer steps, modes and splines, and its
/// difference corrects their mean and bounds the rest.
class CharacteristicsLadder : public Ladder {
public:
  explicit CharacteristicsLadder(const Survey &survey)
      : survey(survey), narrow(survey), accuracy(std::max(survey.first_accuracy(), 1e-8)),
        upcoming_work((n_replicas + 1) * survey.trajectory.work), hoped_work(upcoming_work) {
    if (survey.model.problem.batches)
      noise.emplace(increments_for_tolerance(survey));
  }

  void climb(Observer &observer) override {
    const MeanFieldModel &model = survey.model;
    if (may_nest && n_points >= 8192) {
      may_nest = false;
      jumps = find_watersheds(survey);
      n_points = jumps ? n_points : std::min(n_points, 16 * last_points);
    }
    const NestedLattices lattices(n_points, model.problem.dimension(), jumps ? &*jumps : nullptr);
    n_carried = jumps ? lattices.points(0).weights.size() : n_points;
    ++n_rungs;

    std::vector<ShiftedSolve> solves;
    solve_more(lattices, n_replicas + 1, solves, observer);
    Assessment assessment = assess(solves);
    const double work = assessment.work;
    // After a near miss, a few more shifts cost far less than another rung.
    while (assessment.other < 0.75 && assessment.result.excess() > 1) {
      const double n_needed = (solves.size() - 1) * std::pow(assessment.sampling, 2) /
                              (0.95 - std::pow(assessment.other, 2));
      if (!(n_needed <= 2.5 * n_replicas) || solves.size() > 2.5 * n_replicas)
        break;
      solve_more(lattices, 2 * std::max(1.0, std::ceil((n_needed + 1 - solves.size()) / 2)), solves,
                 observer);
      assessment = assess(solves);
    }

    Approximation &next = assessment.result;
    next.description =
        std::format("characteristics, {} x {} points{}, {}, accuracy {:.1e}", solves.size() - 1,
                    n_carried, n_carried < n_points ? std::format(" worth {}", n_points) : "",
                    field_description, accuracy);
    next.has_narrow_features = !narrow.is_empty();
    next.resolution.n_unknowns = n_carried * model.problem.dimension();
    next.resolution.time_step = noise ? noise->usual_length : 0;
    if (noise)
      next.description += std::format(", for {} increments of the noise, of length up to {:.3g}",
                                      noise->intervals.size(), noise->usual_length);
    observer.detail(
        std::format("{}: error / allowed is {:.2g} from sampling and {:.2g} from the rest",
                    next.description, assessment.sampling, assessment.other));
    if (!result || result->trajectory.failure || next.excess() < result->excess()) {
      if (next.trajectory.frames.empty() && result)
        next.trajectory.frames = std::move(result->trajectory.frames);
      result = std::move(next);
    }
    plan(assessment.sampling * std::sqrt((solves.size() - 1.0) / n_replicas), assessment.other,
         assessment.systematic, work, !improves_modes(solves[1], solves[0]));
  }

  double next_work() const override { return upcoming_work; }
  double remaining_work() const override { return hoped_work; }

private:
  /// The largest errors are in units of what is allowed.
  struct Assessment {
    Approximation result;
    double sampling = 0;
    double other = 0;
    double systematic = 0; ///< The part of `other` that more points would not cure.
    double work = 0;
  };

  /// Solve 0 is the companion, which takes longest. Solve r > 0 has shift r.
  void solve_more(const NestedLattices &lattices, std::size_t count,
                  std::vector<ShiftedSolve> &solves, Observer &observer) {
    const MeanFieldModel &model = survey.model;
    const double fine_accuracy = accuracy / companion_fineness;
    const PointField &field = survey.field(survey.modes(accuracy), accuracy, n_carried);
    const PointField &fine_field =
        solves.empty() ? survey.field(survey.modes(fine_accuracy), fine_accuracy, n_carried)
                       : field;
    field_description = field.description();

    const std::size_t first = solves.size();
    solves.resize(first + count);
    const std::string task = std::format("Solving with {} points", (solves.size() - 1) * n_carried);
    const auto &surveyed = survey.trajectory.history.times;
    const Team &ranks = Team::current();
    const Team &team = n_carried > max_unsplit_points ? ranks : Team::alone();
    // Each solve under way has the stages of a step.
    constexpr double n_vectors = 16;
    require_affordable(n_vectors * sizeof(double) * n_carried * model.problem.dimension() *
                       std::min<std::size_t>(count, n_threads()) / team.size);
    const double n_own_steps = 1.0 * n_chunks(count * team.size, ranks.size) * surveyed.size();
    std::atomic<std::size_t> n_steps_done = 0;
    const auto solve_one = [&](std::size_t offset, Bookmark &bookmark) {
      const std::size_t r = first + offset;
      // Progress is counted in the survey's steps, since time itself passes ever faster.
      std::size_t own_steps = 0;
      const auto report = [&](double time, const PointsView &) {
        for (; own_steps < surveyed.size() && surveyed[own_steps] <= time; ++own_steps)
          ++n_steps_done;
        observer.progress(task, n_steps_done / n_own_steps);
      };
      const PointField &own_field = r == 0 ? fine_field : field;
      std::optional<DeanKicks> kicks;
      if (noise)
        kicks.emplace(survey, own_field, *noise, 0);
      const double own_accuracy = r == 0 ? fine_accuracy : accuracy;
      const std::uint64_t shift = std::max<std::size_t>(r, 1);
      // The history is interpolated by cubics, whose error is the fourth power of the step.
      const double min_steps = narrow.follows_history() ? std::pow(own_accuracy, -0.25) : 1;
      double start_mass = 0;
      Trajectory solve =
          carry(model, own_field, model.initial_points(lattices.points(shift - 1), &start_mass),
                {own_accuracy, survey.n_times(), 2e10 + 4 * upcoming_work,
                 r == 1 && n_carried <= max_frame_points, report, &team, &bookmark,
                 kicks ? &*kicks : nullptr, min_steps});
      auto unseen = narrow.complete(solve, own_field, own_accuracy, n_points, n_replicas, shift);
      solves[r] = {std::move(solve), std::move(unseen), start_mass};
    };

    const std::span added = std::span(solves).subspan(first);
    for (std::size_t r = first; r < solves.size(); ++r)
      solves[r].modes = (r == 0 ? fine_field : field).modes;
    const std::string name = std::format("replicas {}, {} points, accuracy {}, from {}", n_rungs,
                                         n_carried, decimal(accuracy), first);
    if (team.is_alone())
      return deal_out(observer.journal(), name, added, solve_one);
    for (std::size_t k = 0; k < count; ++k)
      if (Bookmark bookmark(observer.journal(), std::format("{}, {}", name, k), team);
          !bookmark.recall(added[k])) {
        solve_one(k, bookmark);
        bookmark.finish(added[k]);
      }
  }

  Assessment assess(const std::vector<ShiftedSolve> &solves) const {
    Assessment assessment{{solves[1], {}, {}}};
    Trajectory &combined = assessment.result.trajectory;
    for (const Trajectory &solve : solves) {
      assessment.work += solve.work;
      if (solve.values.size() < combined.values.size()) {
        combined.values.resize(solve.values.size());
        combined.failure = solve.failure;
      }
    }
    const Index n = solves.size() - 1;
    const Tolerance tolerance = survey.model.problem.tolerance;
    const double start_error = narrow.error_of_start(
        Vector::NullaryExpr(n, [&](Index r) { return solves[r + 1].start_mass; }));
    for (std::size_t i = 0; i < combined.values.size(); ++i) {
      Matrix replicas(combined.values[i].size(), n);
      Vector unseen = Vector::Zero(replicas.rows());
      for (Index r = 0; r < n; ++r) {
        replicas.col(r) = solves[r + 1].values[i];
        unseen += solves[r + 1].unseen[i] / n;
      }
      unseen.tail(unseen.size() - 1) +=
          start_error / tolerance.value * combined.allowed[i].tail(unseen.size() - 1);
      const Vector mean = replicas.rowwise().mean();
      Vector &corrected = combined.values[i] = mean + solves[0].values[i] - replicas.col(0);
      corrected[1] = std::max(corrected[1], 0.0);

      const auto share = [&](const Vector &error) {
        return error.cwiseQuotient(combined.allowed[i]).maxCoeff();
      };
      const Vector standard_errors =
          (replicas.colwise() - mean).rowwise().stableNorm() / std::sqrt(n * (n - 1));
      const Vector sampling =
          (n_standard_errors_for_all * standard_errors)
              .cwiseMin((narrow.is_empty() ? n_standard_errors : n_standard_errors_if_rough) *
                        share(standard_errors) * combined.allowed[i])
              .cwiseMax(unseen);
      const Vector other = discretization_error(solves[1], solves[0], i);
      assessment.result.errors.emplace_back(sampling.binaryExpr(other, [](double a, double b) {
        return std::hypot(a, b);
      }) + input_rule_error(solves[1], i, tolerance));
      assessment.sampling = std::max(assessment.sampling, share(sampling));
      assessment.other = std::max(assessment.other, share(other));
      // Points that change sides at a watershed show in both errors.
      assessment.systematic = std::max(assessment.systematic, share(other) - 0.2 * share(sampling));
    }
    return assessment;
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
    if (noise && noise->merges_steps())
      floor += merged_steps_share * allowed;
    floor[0] = 1e-14;
    return 0.75 * pooled_difference(own.values[time], finer.values[time], allowed,
                                    survey.model.averages.size()) +
           floor;
  }

  void plan(double sampling, double other, double systematic, double work,
            bool modes_are_at_limit) {
    const double old_accuracy = accuracy;
    // Around kinks, a few hundred points make any two solves differ at random.
    const bool is_noise = !survey.model.unit.is_smooth && last_sampling == 0 && sampling > 1;
    if (!is_noise && (systematic > 0.35 || other > 1 + 2 * sampling) &&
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
    const double left_over =
        accuracy < old_accuracy ? sampling : std::max(sampling, (sampling + other) / 1.5);
    const double wanted = left_over / (may_nest && sampling > 5 ? 0.45 : 0.55);
    const double order = std::isfinite(seen_order) ? std::clamp(seen_order, 0.8, 2.0) : 0.8;
    const double most =
        std::min({may_nest && sampling < 200 ? 256.0 : 16.0, for_all_ranks(max_points) / n_carried,
                  0.95 * for_all_ranks(max_work) / work});
    const double factor = std::min(std::max(std::pow(wanted, 1 / order), 1.5), most);
    if (factor >= 1.3 && (wanted > 1 || accuracy == old_accuracy))
      n_points = 256 * static_cast<Index>(factor * n_points / 256);

    const bool is_stuck =
        accuracy == old_accuracy && (n_points == last_points || (systematic > 1 && !is_noise));
    upcoming_work = is_stuck ? infinity : work * n_points / last_points;
    hoped_work = std::max(upcoming_work, work * std::pow(wanted, 1 / (order + 0.4)));
  }

  const Survey &survey;
  NarrowAverages narrow;
  std::optional<SharedNoise> noise; ///< Of Dean's equation.
  Index n_points = 512;             ///< Of the finest lattice.
  Index n_carried = 0;              ///< In a replica of the last rung.
  double accuracy;
  std::optional<JumpMap> jumps;
  /// Whether watersheds are still to be sought. Nesting adds noise to the field, which averages
  /// that follow it would magnify.
  bool may_nest = survey.model.problem.dimension() == 2 && !narrow.follows_history();
  bool was_nested = false;

  double upcoming_work;
  double hoped_work;
  Index last_points = n_points;
  double last_sampling = 0;
  unsigned n_stalls = 0;
  unsigned n_rungs = 0;
  std::string field_description;
};

} // namespace

std::unique_ptr<Ladder> characteristics_ladder(const Survey &survey) {
  return std::make_unique<CharacteristicsLadder>(survey);
}

} // namespace rhoflow
