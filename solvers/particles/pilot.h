#pragma once

#include "solvers/particles/langevin.h"

namespace rhoflow {

/// A stretch of time with no switch inside, and the number of equal steps that it needs.
struct Stage {
  Interval span;
  std::size_t n_steps;
  double work;  ///< Steps per path from the start to its end, counting living paths only.
  Point spread; ///< The standard deviation of each coordinate at its end.
};

/// The standard deviation of each coordinate.
Point spread_of(const Columns &points);

/// A few hundred paths that go ahead to find the longest steps that still follow the dynamics.
/// Absorbed paths are replaced by copies of living ones.
class Pilot {
public:
  static constexpr std::size_t n_paths = 512;

  /// Gives up once a path that follows its stages would take more than `max_work` steps.
  Pilot(const Langevin &langevin, Columns start, const RandomStream &random, double max_work);

  /// Returns whether `end` was reached. A stage ends there, even if it is the present time.
  bool advance_to(double end);
  /// Goes on until next to nothing survives, and returns whether that came about.
  bool advance_until_absorbed();
  /// Goes on until the paths have forgotten where they were and their law no longer changes, and
  /// returns a time in which they do so: a whole number of periods, if there is a period.
  std::optional<double> settle();
  /// The present points, moved away from their mean by factors of up to a hundred, so that
  /// some land in any other basin.
  Columns scattered_points() const;

  double time() const { return stages.empty() ? 0 : stages.back().span.upper; }
  double work() const { return stages.empty() ? 0 : stages.back().work; }
  const Columns &points() const { return paths.position; }

  std::vector<Stage> stages;

private:
  struct MeanSquares;
  bool is_extinct() const { return survival < 1e-8; }
  bool try_stage(double end);
  double next_stop(double end);
  std::vector<MeanSquares> take_steps(Paths &trial, Interval span, std::size_t n_steps);
  double roughness(const std::vector<MeanSquares> &axes, Interval span, std::size_t n_steps) const;
  Columns coefficients_at(const Columns &points, double time) const;
  void replace_absorbed();

  const Langevin &langevin;
  Evaluator coefficients; ///< b, then L.
  RandomStream random;
  std::uint64_t counter = 0;
  double max_work;
  double n_steps_tried = 0;

  Paths paths;
  double survival = 1;
  double step = 0;
  double first_length = 0; ///< Of the first steps that were tried.
  Point origin;
  Point reach; ///< The greatest root-mean-square distance from `origin` so far, along each axis.
  std::vector<double> switches;
  double switches_known_until = 0;
};

} // namespace rhoflow
