#pragma once

#include "solvers/fokker_planck/radau.h"

namespace rhoflow::conforming {

/// Carries masses through time when the dynamics depend on it. It stops exactly at each switch,
/// and crosses spans in which nothing changes by the exponential.
class Timeline {
public:
  /// `watch` sees states on the way, from `watch_time` after the start or after a switch.
  using Watcher = std::function<void(const Generator &, const Vector &u)>;
  Timeline(const Level &level, double watch_time, Watcher watch);

  /// If `integrand` is given, it sees a quadrature rule for the whole span.
  void advance(Vector &masses, Interval span, const RadauStepper::StageVisitor &integrand = {});
  /// The masses that one period, starting at time 0, maps to themselves.
  Vector periodic_state(Vector masses);

private:
  const Level &level;
  double watch_time;
  Watcher watch;
  RadauStepper stepper;

  void cross_switches(Vector &masses, Interval span, const RadauStepper::StageVisitor &integrand);
  void cross_smooth_span(Vector &masses, Interval span,
                         const RadauStepper::StageVisitor &integrand);
};

/// Times from `first` to before `last`, in a geometric sequence.
std::vector<double> watch_times(double first, double last);

} // namespace rhoflow::conforming
