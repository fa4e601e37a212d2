#pragma once

#include "solvers/fokker_planck/start.h"

namespace rhoflow::conforming {

/// The drift b and the diffusion D at single points.
class PointDynamics {
public:
  explicit PointDynamics(const FokkerPlanckProblem &problem);

  /// Zero where the formula is undefined.
  double drift(const Vec &x, double time, unsigned axis) const;
  Vec drift(const Vec &x, double time) const;
  double diffusion(const Vec &x, double time, unsigned row, unsigned column) const;

private:
  unsigned dim;
  std::vector<Tape> drifts;
  std::vector<Tape> diffusions;

  double value(const Tape &tape, const Vec &x, double time) const;
};

/// A Gaussian that stands in for the density at one time.
struct Waypoint {
  double time;
  Vec mean;
  Triad covariance;

  /// The standard deviation of `axis` · x.
  double spread(const Vec &axis) const { return std::sqrt(dot(axis, covariance.project(axis))); }
  /// That on a line along `way`, which is less if the Gaussian is tilted.
  double thickness(const Vec &way) const;
};

/// Follows the start's mean and covariance under the linearised flow, roughly, for a limited
/// number of steps. The first step is `first_step` long.
std::vector<Waypoint> plot_course(const Model &model, const Start &start, double first_step);

} // namespace rhoflow::conforming
