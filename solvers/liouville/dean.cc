#include "solvers/liouville/dean.h"

#include "solvers/formula/phrases.h"
#include "solvers/liouville/dean_kicks.h"
#include "solvers/numerics/bookmark.h"

#include <atomic>
#include <format>

namespace rhoflow {
namespace {

constexpr std::size_t n_pilot_paths = 6;
constexpr std::size_t n_plotted_paths = 8;
constexpr double max_replica_work = 1e11;

struct Replica {
  std::vector<Vector> values; ///< At each output time.
  std::vector<double> times;  ///< These and the losses are kept for a plot.
  std::vector<double> losses;
  double work = 0;

  template <class Archive>
  void serialize(Archive &archive) {
    archive(values, times, losses, work);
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

/// All paths use the same points, so the error of the points is mostly the same in all. The first
/// path, which is known to the tolerance, shows that part, and a few finer solves show the rest.
class Ensemble {
public:
  Ensemble(const Survey &survey, std::size_t n_times, Observer &observer)
      : n_times(n_times), survey(survey), problem(survey.model.problem), noise(problem),
        observer(observer) {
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
  }

  std::size_t n_times;
  Index n_points = 512;
  std::vector<Replica> paths;
  std::vector<Vector> own_errors; ///< The part of a path's error that the others do not share.

private:
  const Survey &survey;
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
    deal_out(observer.journal(), std::format("{}, accuracy {}", task, decimal(accuracy)),
             std::span(solved), [&](std::size_t r, Bookmark &) {
               const DeanKicks kicks(survey, field, noise, r);
               Trajectory path = carry(survey.model, field, start,
                                       {.accuracy = accuracy,
                                        .n_times = n_times,
                                        .max_work = max_replica_work,
                                        .kicks = &kicks});
               solved[r] = {std::move(path.values), {}, {}, path.work};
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

  /// Returns the size of the errors beside that of the spreads, at the worst time.
  double compare(const std::vector<Replica> &pilots, const std::vector<Replica> &finer) {
    own_errors.clear();
    double worst = 0;
    for (std::size_t i = 0; i < n_times; ++i) {
      const Matrix values = values_at(finer, i);
      own_errors.push_back(deviations(values_at(pilots, i) - values));
      const Vector spreads = deviations(values) + 1e-4 * survey.trajectory.allowed[i];
      worst = std::max(worst,
                       own_errors.back().cwiseQuotient(spreads).norm() / std::sqrt(spreads.size()));
    }
    return worst;
  }
};

void add_statistics(const Ensemble &ensemble, const MeanFieldProblem &problem, Results &results) {
  const auto names = problem.quantities();
  const double count = ensemble.paths.size();
  // Three standard errors, and more where few paths say little about their own scatter.
  const double n_errors = 3 * (1 + 3 / (count - 1));
  for (std::size_t i = 0; i < ensemble.n_times; ++i) {
    const Matrix values = values_at(ensemble.paths, i);
    const Vector spreads = deviations(values);
    const Matrix offsets = centred(values);
    for (std::size_t k = 1; k < names.size(); ++k) {
      const Estimate first = results.estimates[i * names.size() + k];
      const double own_error = 2 * ensemble.own_errors[i][k];
      const double kurtosis =
          std::fmax(3, offsets.row(k).array().square().square().mean() / std::pow(spreads[k], 4));
      const double sampling = n_errors * spreads[k] / std::sqrt(count);
      results.estimates.push_back({"replica_mean_" + names[k], first.time,
                                   first.value - offsets(k, 0),
                                   std::hypot(sampling, own_error, first.error)});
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
      densities.push_back(grids[densities.size()].deposit(points, start.weights));
  };
  carry(survey.model, field, start,
        {.accuracy = 5e-4, .n_times = survey.n_times(), .after_step = deposit, .kicks = &kicks});
  return densities;
}

} // namespace rhoflow
