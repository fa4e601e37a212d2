#include "solvers/particles/path_tally.h"

#include "solvers/formula/simd.h"
#include "solvers/particles/batch_means.h"

#include <bit>
#include <numeric>

namespace rhoflow {
namespace {

/// Densities and exit rates are counted in nested windows, each twice as wide as the one before.
constexpr std::size_t n_windows = 12;
/// The widest box around a probe reaches this many standard deviations from it.
constexpr double widest_reach = 2;

/// The integral of J is the mean drift, less a term on the reflecting walls that the noise crosses.
std::vector<Average> averages_and_velocities(const Langevin &langevin) {
  const FokkerPlanckProblem &problem = langevin.problem;
  std::vector<Average> averages = problem.observables.averages;
  const unsigned n = problem.dimension();
  for (unsigned axis = 0; axis < n; ++axis) {
    bool is_mean_drift = true;
    for (unsigned other = 0; other < n; ++other)
      if (langevin.region->reflects_along(other) && !problem.diffusion[axis * n + other].equals(0))
        is_mean_drift = false;
    if (is_mean_drift)
      averages.push_back({"velocity_" + problem.variables[axis], langevin.drift[axis]});
  }
  return averages;
}

/// The density has two values on a jump of the diffusion.
bool diffusion_jumps_at(const FokkerPlanckProblem &problem, const Point &probe, const Point &spread,
                        double time) {
  for (unsigned axis = 0; axis < probe.size(); ++axis) {
    Point below = probe;
    below.push_back(std::isfinite(time) ? time : 0);
    Point above = below;
    below[axis] -= 1e-9 * spread[axis];
    above[axis] += 1e-9 * spread[axis];
    for (const Formula &entry : problem.diffusion)
      if (std::abs(entry(above) - entry(below)) > 1e-4 * std::abs(entry(above) + entry(below)))
        return true;
  }
  return false;
}

} // namespace

PathMeasures::PathMeasures(const Langevin &langevin)
    : langevin(langevin), exits(langevin.region->exits()),
      averages(averages_and_velocities(langevin)), evaluator(formulas_of(averages)) {}

double PathMeasures::cost() const {
  return evaluator.cost() + 2.0 * averages.size() +
         (8.0 + 2 * langevin.dimension()) * langevin.problem.observables.probes.size();
}

struct PathTally::Sampled {
  BatchMean fine;
  double step_bias;
  double least_count; ///< What the mean could be although no path counted towards it.

  double noise() const { return std::max(fine.cautious_error(), least_count); }
};

PathTally::PathTally(const PathMeasures &measures, double time, Point spread)
    : time(time), measures(&measures), spread(std::move(spread)),
      first_exit(first_average + measures.averages.size()),
      first_rate(first_exit + measures.exits.size()),
      first_probe(first_rate + n_windows * measures.exits.size()),
      n_columns(first_probe + n_windows * measures.langevin.problem.observables.probes.size()),
      sums(2 * n_batches * n_columns) {}

void PathTally::add_state(std::size_t batch, Level level, const Paths &paths, double now,
                          double share) {
  double *const totals = row(batch, level);
  const std::size_t n = paths.size();
  std::vector<double> values(measures->averages.size() * n);
  std::vector<double *> results(measures->averages.size());
  for (std::size_t k = 0; k < results.size(); ++k)
    results[k] = values.data() + k * n;
  measures->evaluator(arguments_at(paths.position, now), n, results);
  totals[0] += share * paths.total_weight();
  for (std::size_t k = 0; k < results.size(); ++k)
    totals[first_average + k] +=
        share * std::transform_reduce(results[k], results[k] + n, paths.weight.begin(), 0.0);
  if (std::ranges::min(spread) > 0)
    add_near_probes(totals + first_probe, paths, share);
}

void PathTally::add_near_probes(double *sums_of_batch, const Paths &paths, double share) const {
  const FokkerPlanckProblem &problem = measures->langevin.problem;
  std::vector<double> distance(paths.size()); // In reaches of the narrowest box.
  for (const Point &probe : problem.observables.probes) {
    std::ranges::fill(distance, 0);
    for (unsigned axis = 0; axis < probe.size(); ++axis) {
      const auto &[lower, upper] = problem.walls[axis];
      const double period = lower.kind == WallKind::periodic
                                ? upper.position.constant_value() - lower.position.constant_value()
                                : infinity;
      const double scale = (1 << (n_windows - 1)) / (widest_reach * spread[axis]);
      simd::dispatch([&, centre = probe[axis], period, scale](auto) {
        for (std::size_t i = 0; i < distance.size(); ++i) {
          const double direct = std::abs(paths.position[axis][i] - centre);
          distance[i] = std::max(distance[i], scale * std::min(direct, std::abs(period - direct)));
        }
      });
    }
    for (std::size_t i = 0; i < distance.size(); ++i)
      if (distance[i] < 1 << (n_windows - 1))
        sums_of_batch[std::bit_width(static_cast<unsigned>(distance[i]))] +=
            share * paths.weight[i];
    sums_of_batch += n_windows;
  }
}

void PathTally::add_exits(std::size_t batch, Level level, const Paths &paths, double lifetime) {
  row(batch, level)[1] += lifetime;
  for (std::size_t exit = 0; exit < paths.absorbed.size(); ++exit)
    row(batch, level)[first_exit + exit] += paths.absorbed[exit];
}

void PathTally::add_recent_exit(std::size_t batch, Level level, std::size_t exit,
                                std::size_t n_steps_left, double mass) {
  if (const std::size_t window = std::bit_width(n_steps_left); window < recent_durations.size())
    row(batch, level)[first_rate + exit * n_windows + window] += mass;
}

void PathTally::set_recent_steps(std::size_t n_steps, double length) {
  for (std::size_t n = 1; n <= n_steps && recent_durations.size() < n_windows; n *= 2)
    recent_durations.push_back(n * length);
}

/// The sum of some neighbouring columns; `divisor` counts the paths of one batch.
PathTally::Sampled PathTally::sampled(std::size_t first_column, std::size_t n_added,
                                      double divisor) const {
  std::array<std::array<double, n_batches>, 2> values{};
  for (std::size_t batch = 0; batch < n_batches; ++batch)
    for (const Level level : {fine, coarse}) {
      const double *const first = &sums[(2 * batch + level) * n_columns + first_column];
      values[level][batch] = std::reduce(first, first + n_added) / divisor;
    }
  const BatchMean result(values[fine]);
  return {result, std::abs(result.mean - BatchMean(values[coarse]).mean),
          3 / (n_batches * divisor)};
}

/// The mean over a window of size zero. A wide window is biased and a narrow one is noisy, so each
/// window's bias is judged from the others (Lepski's method), and the best is taken.
std::optional<Estimate> PathTally::limit_of_windows(const std::string &name,
                                                    std::size_t first_column,
                                                    const std::vector<double> &sizes,
                                                    double n_paths) const {
  std::vector<Sampled> windows;
  for (std::size_t k = 0; k < sizes.size() && sizes[k] > 0; ++k)
    windows.push_back(sampled(first_column, k + 1, n_paths * sizes[k]));
  std::optional<Estimate> best;
  for (std::size_t k = 1; k + 1 < windows.size(); ++k) {
    const double value = windows[k].fine.mean;
    double bias = std::abs(windows[k + 1].fine.mean - value);
    for (std::size_t narrower = 0; narrower < k; ++narrower)
      bias = std::max(bias, std::abs(windows[narrower].fine.mean - value) -
                                (narrower + 1 == k ? 0.5 : 3) * windows[narrower].noise());
    // Picking the least of several noisy errors flatters it, hence the margin.
    const double error = std::hypot(windows[k].noise(), windows[k].step_bias) + 1.5 * bias;
    if (error < value && (!best || error < best->error))
      best = Estimate{name, time, value, error};
  }
  return best;
}

std::vector<double> PathTally::probe_volumes(const Point &probe) const {
  std::vector<double> volumes(n_windows);
  Box box(probe.size());
  for (std::size_t k = 0; k < n_windows; ++k) {
    for (std::size_t axis = 0; axis < probe.size(); ++axis) {
      const double reach = widest_reach * spread[axis] / (1 << (n_windows - 1 - k));
      box[axis] = {probe[axis] - reach, probe[axis] + reach};
    }
    volumes[k] = measures->langevin.region->volume_inside(box, std::isfinite(time) ? time : 0);
  }
  return volumes;
}

std::vector<Estimate> PathTally::estimates(std::size_t paths_per_batch) const {
  const Langevin &langevin = measures->langevin;
  const FokkerPlanckProblem &problem = langevin.problem;
  const double n = paths_per_batch;
  const bool is_closed = measures->exits.empty();
  const Sampled mass = sampled(0, 1, n);
  std::vector<Estimate> found;
  const auto add_probability = [&](const std::string &name, const Sampled &sample) {
    found.push_back({name, time, sample.fine.mean, std::hypot(sample.noise(), sample.step_bias)});
  };
  const auto add_average = [&](const std::string &name, const Sampled &sample) {
    const double error = std::hypot(sample.fine.cautious_error(), sample.step_bias);
    // No spread, or a mean that rests on a handful of paths, leaves the error unknown.
    if (error > 1e-12 * std::abs(sample.fine.mean) && std::abs(sample.fine.skewness) < 0.5)
      found.push_back({name, time, sample.fine.mean, error});
  };
  const auto add_limit = [&](const std::string &name, std::size_t column,
                             const std::vector<double> &sizes) {
    if (const auto estimate = limit_of_windows(name, column, sizes, n))
      found.push_back(*estimate);
  };

  if (!is_closed)
    add_probability("mass", mass);
  for (std::size_t exit = 0; exit < measures->exits.size(); ++exit) {
    add_probability("exit_" + measures->exits[exit], sampled(first_exit + exit, 1, n));
    add_limit("exit_rate_" + measures->exits[exit], first_rate + exit * n_windows,
              recent_durations);
  }
  if (!is_closed && std::isinf(time)) {
    add_average("mean_exit_time", sampled(1, 1, n));
    return found;
  }

  const bool drift_is_ambiguous =
      time == 0 || (std::isfinite(time) &&
                    !langevin.switch_times({time * (1 - 1e-9), time * (1 + 1e-9)}).empty());
  const std::size_t n_averages =
      (drift_is_ambiguous ? problem.observables.averages : measures->averages).size();
  for (std::size_t k = 0; k < n_averages; ++k)
    add_average(measures->averages[k].name, sampled(first_average + k, 1, n));
  const std::vector<Point> &probes = problem.observables.probes;
  for (std::size_t k = 0; k < probes.size() && std::ranges::min(spread) > 0; ++k)
    if (!diffusion_jumps_at(problem, probes[k], spread, time) &&
        langevin.region->contains(probes[k], std::isfinite(time) ? time : 0))
      add_limit("density_" + std::to_string(k + 1), first_probe + k * n_windows,
                probe_volumes(probes[k]));
  return found;
}

} // namespace rhoflow
