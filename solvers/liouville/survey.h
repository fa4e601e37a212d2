#pragma once

#include "solvers/liouville/characteristics.h"

#include <deque>
#include <map>

namespace rhoflow {

/// A cheap first solve with few points. It shows where the units go and how fast, and every box,
/// mesh and compression is chosen from it.
class Survey {
public:
  explicit Survey(const MeanFieldModel &model);

  /// The relative accuracy at which to try each ingredient first.
  double first_accuracy() const;
  /// That of the survey itself.
  double accuracy() const { return std::max(4 * first_accuracy(), 1e-5); }
  /// Modes for the visited units, fit for a solve of this accuracy. Asking again is free.
  std::shared_ptr<const Modes> modes(double accuracy) const;
  /// A field for these modes that is at least this accurate, and suits `n_points` at a time.
  const PointField &field(const std::shared_ptr<const Modes> &modes, double accuracy,
                          Index n_points) const;
  /// The number of output times that the survey reached.
  std::size_t n_times() const { return trajectory.values.size(); }
  double end_time() const { return n_times() > 0 ? model.problem.output_times[n_times() - 1] : 0; }

  /// The survey leaves the temperature out. By `time`, it alone would spread a point this far.
  double noise_spread(double time) const;
  double noise_spread() const { return noise_spread(model.problem.output_times.back()); }

  struct Snapshot {
    double time;
    Matrix points;
  };
  /// The last one that is not later than `time`.
  const Snapshot &snapshot_at(double time) const {
    return std::ranges::upper_bound(snapshots, time, {}, &Snapshot::time)[-1];
  }

  const MeanFieldModel &model;
  Vector weights;
  std::vector<Snapshot> snapshots; ///< Spread over the run, and at every frame time.
  Matrix visited;                  ///< Values of y from all times, in random order.
  Trajectory trajectory;

private:
  void explore(const WeightedPoints &start);
  void resample_visited(double blur);

  mutable std::map<double, std::shared_ptr<const Modes>> known_modes;
  mutable std::deque<PointField> known_fields;
};

} // namespace rhoflow
