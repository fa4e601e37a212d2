#include "solvers/liouville/dean_increments.h"

#include "solvers/liouville/dean_kicks.h"
#include "solvers/numerics/parallel.h"

namespace rhoflow {
namespace {

constexpr double n_trial_deviations = 3;
/// At order 1, quartering the increments removes this share of the error; at order 1/2, of its
/// square.
constexpr double quartered_share = 0.75;

} // namespace

Vector IncrementTrial::path_error() const {
  return (own - finer).rowwise().norm() / std::sqrt(own.cols()) / quartered_share;
}

Vector IncrementTrial::bias() const {
  const double root = std::sqrt(own.cols());
  const auto spread = [&](const Matrix &values) -> Vector {
    return (values.colwise() - Vector(values.rowwise().mean())).rowwise().norm() / root;
  };
  const Vector seen =
      (own - finer).rowwise().mean().cwiseAbs().cwiseMax((spread(own) - spread(finer)).cwiseAbs());
  return path_error().cwiseMin(seen / quartered_share + n_trial_deviations / root * path_error());
}

std::vector<IncrementTrial> try_increments(const Survey &survey, const MeanFieldModel &model,
                                           const SharedNoise &noise, bool splits_steps,
                                           std::size_t n_paths) {
  // Both solves of a path share their points, so a few give the difference well.
  constexpr Index n_points = 256;
  constexpr double max_work = 1e10;
  const double accuracy = survey.first_accuracy();
  const PointField &field = survey.field(survey.modes(survey.accuracy()), accuracy, n_points);
  const WeightedPoints start = model.initial_points(n_points);
  const SharedNoise finer = noise.halved(2, splits_steps);
  std::vector<std::vector<Vector>> values(2 * n_paths);
  parallel_for(values.size(), [&](std::size_t k) {
    const DeanKicks kicks(survey, field, k % 2 == 0 ? noise : finer, k / 2);
    values[k] = carry(model, field, start,
                      {.accuracy = accuracy,
                       .n_times = survey.n_times(),
                       .max_work = max_work,
                       .kicks = &kicks})
                    .values;
  });

  const std::size_t n_times = std::ranges::min(values, {}, &std::vector<Vector>::size).size();
  const Matrix empty = Matrix::Zero(model.problem.quantities().size(), n_paths);
  std::vector<IncrementTrial> trials(n_times, {empty, empty});
  for (std::size_t i = 0; i < n_times; ++i)
    for (std::size_t path = 0; path < n_paths; ++path) {
      trials[i].own.col(path) = values[2 * path][i];
      trials[i].finer.col(path) = values[2 * path + 1][i];
    }
  return trials;
}

SharedNoise increments_for_tolerance(const Survey &survey) {
  constexpr double most_halvings_untried = 3;
  const SharedNoise coarsest(survey.model.problem);
  for (int n_halvings = 0;;) {
    SharedNoise noise = coarsest.halved(n_halvings);
    if (!noise.merges_steps())
      return noise;
    // The trial would cost more than it could save.
    if (SharedNoise finer = noise.halved(2); !finer.merges_steps())
      return finer;
    const auto trials = try_increments(survey, survey.model, noise, false);
    double excess = trials.size() < survey.n_times() ? infinity : 0;
    for (std::size_t i = 0; i < trials.size(); ++i) {
      const Vector shares = trials[i].path_error().cwiseQuotient(survey.trajectory.allowed[i]);
      excess = std::max(excess, n_trial_deviations / merged_steps_share * shares.maxCoeff());
    }
    if (excess <= 1)
      return noise;
    n_halvings += std::ceil(std::min(std::log2(excess), most_halvings_untried));
  }
}

} // namespace rhoflow
