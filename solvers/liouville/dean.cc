#include "solvers/liouville/dean.h"

#include "solvers/analysis/constant_term.h"
#include "solvers/formula/phrases.h"
#include "solvers/liouville/dean_increments.h"
#include "solvers/liouville/dean_kicks.h"
#include "solvers/numerics/bookmark.h"
#include "solvers/numerics/parallel.h"
#include "solvers/numerics/resource_limits.h"
#include "solvers/particles/batch_means.h"

#include <atomic>
#include <format>

namespace rhoflow {
namespace {

constexpr std::size_t n_pilot_paths = 6;
constexpr std::size_t n_plotted_paths = 8;
constexpr double max_replica_work = 1e11;

struct Replica {
  std::vector<Vector> values; ///< At each output time.
  std::vector<Vector> allowed;
  std::vector<double> times; ///< These and the losses are kept for a plot.
  std::vector<double> losses;
  double work = 0;

  template <class Archive>
  void serialize(Archive &archive) {
    archive(values, allowed, times, losses, work);
  }
};

/// With a column for each path.
Matrix values_at(const std::vector<Replica> &paths, std::size_t time) {
  Matrix values(paths[0].values[time].size(), paths.size());
  for (Index r = 0; r < values.cols(); ++r)
    values.col(r) = paths[r].values[time];
  return values;
}

Matrix centred(const Matrix &values) {
  return values.colwise() - Vector(values.rowwise().mean());
}

Vector deviations(const Matrix &values) {
  return centred(values).rowwise().norm() / std::sqrt(values.cols() - 1.0);
}

/// Only differences between the paths are used, which a large constant would round away.
MeanFieldModel without_constant_terms(MeanFieldModel model) {
  for (Formula &average : model.averages)
    average = split_off_constant(average).rest;
  return model;
}

/// All paths use the same points, so the error of the points is mostly the same in all. The first
/// path, which is known to the tolerance, shows that part, and a few finer solves show the rest.
class Ensemble {
public:
  Ensemble(const Survey &survey, std::size_t n_times, Observer &observer)
      : n_times(n_times), survey(survey), model(without_constant_terms(survey.model)),
        problem(model.problem), noise(problem), observer(observer) {
    const std::size_t count = problem.batches->n_replicas;
    const std::size_t n_pilots = std::min(count, n_pilot_paths);
    double accuracy = survey.accuracy();
    for (;; n_points *= 3, accuracy /= 2) {
      const auto pilots = solve(n_pilots, n_points, accuracy);
      const auto finer = solve(n_pilots, 3 * n_points, accuracy / 4);
      const double next_work = 4 * pilots[0].work * (count + 4 * n_pilots);
      if (compare(pilots, finer) <= std::clamp(1 / std::sqrt(count), 0.02, 0.15) ||
          next_work > for_all_ranks(max_replica_work))
        break;
    }
    paths = solve(count, n_points, accuracy);
    missed_loss = find_missed_loss(*survey.modes(accuracy)->rule);
    trials = try_increments(survey, model, noise, true, std::clamp<std::size_t>(count / 8, 4, 256));
    merges_steps = noise.merges_steps();
    this->n_times = std::min(this->n_times, trials.size());
  }

  std::size_t n_times;
  Index n_points = 512;
  std::vector<Replica> paths;
  std::vector<Vector> own_errors;     ///< The part of a path's error that the others do not share.
  std::vector<IncrementTrial> trials; ///< They show the distance to the limit of short increments.
  bool merges_steps = false;
  /// What the noise's inputs miss of the loss, as they may a spike of the target.
  double missed_loss = 0;

private:
  const Survey &survey;
  MeanFieldModel model;
  const MeanFieldProblem &problem;
  SharedNoise noise;
  Observer &observer;

  std::vector<Replica> solve(std::size_t count, Index n, double accuracy) {
    const PointField &field = survey.field(survey.modes(accuracy), accuracy, n);
    const WeightedPoints start = survey.model.initial_points(n);
    const std::string task = std::format("Solving {} paths with {} points", count, n);
    const double n_own = n_chunks(count, Team::current().size);
    std::atomic<std::size_t> n_done = 0;
    std::vector<Replica> solved(count);
    deal_out(observer.journal(), std::format("{}, observed, accuracy {}", task, decimal(accuracy)),
             std::span(solved), [&](std::size_t r, Bookmark &) {
               const DeanKicks kicks(survey, field, noise, r);
               Trajectory path = carry(
                   model, field, start,
                   {.accuracy = accuracy,
                    .n_times = n_times,
                    .max_work = max_replica_work,
                    .after_step = [](double, const PointsView &) { check_limits(Team::alone()); },
                    .kicks = &kicks});
               solved[r] = {std::move(path.values), std::move(path.allowed), {}, {}, path.work};
               const History &history = path.history;
               for (std::size_t k = 0; k < history.times.size() && r < n_plotted_paths;
                    k += 1 + history.times.size() / 600) {
                 solved[r].times.push_back(history.times[k]);
                 solved[r].losses.push_back(path.modes->loss(history.residuals[k]));
               }
               observer.progress(task, ++n_done / n_own);
             });
    for (const Replica &path : solved)
      n_times = std::min(n_times, path.values.size());
    return solved;
  }

  double find_missed_loss(const InputRule &rule) const {
    const auto half_mean_square = [](const VectorView &targets, const VectorView &weights) {
      return targets.cwiseAbs2().dot(weights) / 2;
    };
    std::vector<double> seen(paths.size());
    parallel_for(seen.size(), [&](std::size_t r) {
      const Batch examples = noise.path(r).examples;
      seen[r] = half_mean_square(as_vector(examples.targets), as_vector(examples.weights));
    });
    double whole = half_mean_square(rule.targets, rule.weights);
    if (rule.scatter.size() > 0)
      whole += rule.scatter.dot(rule.weights) / 2;
    const BatchMean mean(seen);
    return std::max(0.0, std::abs(whole - mean.mean) - 2 * mean.standard_error -
                             (rule.error + 1e-12) * whole);
  }

  /// Returns the size of the errors beside that of the spreads, at the worst time.
  double compare(const std::vector<Replica> &pilots, const std::vector<Replica> &finer) {
    own_errors.clear();
    double worst = 0;
    for (std::size_t i = 0; i < n_times; ++i) {
      const Matrix values = values_at(finer, i);
      own_errors.push_back(deviations(values_at(pilots, i) - values));
      const Vector spreads = deviations(values) + 1e-4 * finer[0].allowed[i];
      worst = std::max(worst,
                       own_errors.back().cwiseQuotient(spreads).norm() / std::sqrt(spreads.size()));
    }
    return worst;
  }
};

/// An average that is narrow or rare may lie between all the replicas' points, and then they do not
/// scatter at all. Returns its size if they see under a tenth of what the first path does.
double unseen_size(const Estimate &first, double constant, double seen) {
  const double size = std::abs(first.value - constant) + first.error;
  return std::abs(seen) < 0.1 * (size - 2 * first.error) || seen == 0 ? size : 0;
}

void add_statistics(const Ensemble &ensemble, const MeanFieldProblem &problem, Results &results) {
  const auto names = problem.quantities();
  const double count = ensemble.paths.size();
  // Three standard errors, and more where few paths say little about their own scatter.
  const double n_errors = 3 * (1 + 3 / (count - 1));
  for (std::size_t i = 0; i < ensemble.n_times; ++i) {
    const Matrix values = values_at(ensemble.paths, i);
    const Vector spreads = deviations(values);
    const Matrix offsets = centred(values);
    const Vector bias = ensemble.trials[i].bias();
    // The first path, by which the mean is corrected, has other increments if steps are merged.
    const Vector first_errors = (ensemble.merges_steps ? 3 : 0) * ensemble.trials[i].path_error();
    // The variance of the noise is about in proportion to the loss.
    const double loss = values.row(1).mean();
    const double missed_share =
        ensemble.missed_loss > 0
            ? std::sqrt(loss / std::max(loss - ensemble.missed_loss, 0.01 * loss)) - 1
            : 0;
    for (std::size_t k = 1; k < names.size(); ++k) {
      const Estimate first = results.estimates[i * names.size() + k];
      double own_error =
          std::hypot(2 * ensemble.own_errors[i][k], bias[k], missed_share * spreads[k]);
      if (const auto &averages = problem.observables.averages; k >= 2 && k - 2 < averages.size())
        own_error +=
            unseen_size(first, split_off_constant(averages[k - 2].formula).constant, values(k, 0));
      const double kurtosis =
          std::fmax(3, offsets.row(k).array().square().square().mean() / std::pow(spreads[k], 4));
      const double sampling = n_errors * spreads[k] / std::sqrt(count);
      results.estimates.push_back({"replica_mean_" + names[k], first.time,
                                   first.value - offsets(k, 0),
                                   std::hypot(sampling, own_error, first.error + first_errors[k])});
      results.estimates.push_back(
          {"replica_spread_" + names[k], first.time, spreads[k],
           std::hypot(sampling * std::sqrt(std::min(kurtosis, 3 + count) - 1) / 2, own_error)});
    }
  }
}

/// Each path is moved by the error that the first one shows.
Table replica_table(const Ensemble &ensemble, const MeanFieldProblem &problem,
                    const Results &results) {
  const auto names = problem.quantities();
  Table table{"replicas", {"replica", "time"}};
  table.columns.append_range(names);
  for (std::size_t r = 0; r < ensemble.paths.size(); ++r)
    for (std::size_t i = 0; i < ensemble.n_times; ++i) {
      std::vector<double> row{r + 1.0, problem.output_times[i]};
      for (std::size_t k = 0; k < names.size(); ++k)
        row.push_back(results.estimates[i * names.size() + k].value +
                      (ensemble.paths[r].values[i][k] - ensemble.paths[0].values[i][k]));
      table.rows.push_back(std::move(row));
    }
  return table;
}

} // namespace

void add_replicas(const Survey &survey, Results &results, Observer &observer) {
  const PhaseTimer timer(observer, "replicas");
  const MeanFieldProblem &problem = survey.model.problem;
  const std::size_t n_times = results.estimates.size() / problem.quantities().size();
  const Ensemble ensemble(survey, n_times, observer);
  observer.note(
      std::format("Replicas: {} paths of {} points", ensemble.paths.size(), ensemble.n_points));
  if (ensemble.n_times < n_times && !results.shortfall)
    results.shortfall = std::format("a replica blows up, or takes too long, before t = {:g}",
                                    problem.output_times[ensemble.n_times]);
  add_statistics(ensemble, problem, results);
  results.tables.push_back(replica_table(ensemble, problem, results));
  Plot plot{"replicas", "The loss on some paths of Dean's equation", {"time"}, {"loss", true}};
  for (const Replica &path : ensemble.paths)
    if (!path.times.empty())
      plot.series.push_back({"", path.times, path.losses});
  results.plots.push_back(std::move(plot));
}

std::vector<Vector> dean_pictures(const Survey &survey, const PointField &field,
                                  const std::vector<PictureGrid> &grids, Observer &observer) {
  const PhaseTimer timer(observer, "pictures");
  const SharedNoise noise(survey.model.problem);
  const DeanKicks kicks(survey, field, noise, 0);
  Index n_points = 1 << 16;
  while (n_points > 1 << 12 && 12 * kicks.work(infinity, n_points) > 2e9)
    n_points /= 2;
  const WeightedPoints start = survey.model.initial_points(n_points);
  const auto times = survey.model.problem.frame_times();
  std::vector<Vector> densities;
  const auto deposit = [&](double time, const PointsView &points) {
    if (densities.size() < grids.size() && time == times[densities.size()])
      densities.push_back(grids[densities.size()].deposit(
          kicks.observed(time, points, start.weights), start.weights));
  };
  carry(survey.model, field, start,
        {.accuracy = 5e-4, .n_times = survey.n_times(), .after_step = deposit, .kicks = &kicks});
  return densities;
}

} // namespace rhoflow
