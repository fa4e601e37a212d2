#pragma once

#include "solvers/particles/langevin.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// Every path is followed twice: with the steps that give the result, and with longer ones. The
/// difference is taken for the step bias.
enum Level : unsigned { fine, coarse };

/// What is measured on paths: the same for every time.
struct PathMeasures {
  explicit PathMeasures(const Langevin &langevin);

  /// Roughly the work of measuring one path, counted in additions.
  double cost() const;

  const Langevin &langevin;
  std::vector<std::string> exits;
  /// The user's averages, then each component of the drift whose mean is the integral of J.
  std::vector<Average> averages;
  Evaluator evaluator;
};

/// Sums over paths at one time, kept apart for independent batches so as to give errors.
/// Threads may add to different batches at once.
class PathTally {
public:
  static constexpr std::size_t n_batches = 64;

  /// `spread` is the size of the density along each axis.
  PathTally(const PathMeasures &measures, double time, Point spread);

  /// Adds `share` times the mass, the averages and the mass near each probe.
  void add_state(std::size_t batch, Level level, const Paths &paths, double now, double share = 1);
  /// Adds the mass absorbed so far, and the integral of the mass over time.
  void add_exits(std::size_t batch, Level level, const Paths &paths, double lifetime);
  /// Adds what `exit` took in the step that is followed by `n_steps_left` more.
  void add_recent_exit(std::size_t batch, Level level, std::size_t exit, std::size_t n_steps_left,
                       double mass);
  /// The steps that `add_recent_exit` is told of.
  void set_recent_steps(std::size_t n_steps, double length);

  std::span<double> sums_of(std::size_t batch) { return {row(batch, fine), 2 * n_columns}; }

  /// Leaves out what the paths cannot tell.
  std::vector<Estimate> estimates(std::size_t paths_per_batch) const;

  double time;

private:
  struct Sampled;
  Sampled sampled(std::size_t first_column, std::size_t n_added, double divisor) const;
  std::optional<Estimate> limit_of_windows(const std::string &name, std::size_t first_column,
                                           const std::vector<double> &sizes, double n_paths) const;
  void add_near_probes(double *sums_of_batch, const Paths &paths, double share) const;
  std::vector<double> probe_volumes(const Point &probe) const;
  double *row(std::size_t batch, Level level) { return &sums[(2 * batch + level) * n_columns]; }

  const PathMeasures *measures;
  Point spread;
  std::vector<double> recent_durations;
  // Column 0 is the mass, and 1 the lifetime.
  std::size_t first_average = 2, first_exit, first_rate, first_probe, n_columns;
  std::vector<double> sums;
};

} // namespace rhoflow
