#pragma once

#include "solvers/fokker_planck/radau.h"

namespace rhoflow::conforming {

/// Carries masses through time when the dynamics depend on it. It stops exactly at each switch,
/// and crosses spans in which nothing changes by the exponential.
class Timeline {
public:
  /// Sees states on the way, from `watch_time` after the start or after a switch, with the time
  /// that they take to change, or zero if they do not.
  using Watcher = std::function<void(const Generator &, const Vector &u, double slow_time)>;
  Timeline(const Level &level, double watch_time, Watcher watch = {});

  /// If `integrand` is given, it sees a quadrature rule for the whole span. With a period, times
  /// are phases.
  void advance(Vector &masses, Interval span, const RadauStepper::StageVisitor &integrand = {});
  /// The time of the mesh that the masses lie on: just before the end of the last span.
  double time() const { return mesh_time; }
  /// Takes the masses to lie on the mesh at `time`, and forgets the step size.
  void restart(double time);
  /// False once the walls have met, or all mass has left.
  bool has_room() const { return !is_empty; }
  /// If a wall jumps inwards at the end of the last span, and its formula has jumped at the output
  /// time `time`, lets it act on the masses. Returns the time of their mesh.
  std::optional<double> meet_walls(Vector &masses, double time) const;

  const Level &level;
  const double watch_time;
  const Watcher watch;
  /// Told of mass that a side of the working box has jumped over.
  std::function<void(unsigned side, double mass)> on_cut;

private:
  RadauStepper stepper;
  double mesh_time = 0;
  bool is_empty = false;
  Vector last_seen;
  double last_seen_time = 0;

  void show(const Generator &generator, const Vector &u, double time);
  /// Moves the masses to the mesh at `time`, if that has jumped.
  void jump_to(double time, Vector &masses);
  /// Whether the mesh moves so briefly that this counts as a jump. Steps could not follow it.
  bool is_part_of_jump(Interval span) const;
  void cross_smooth_span(Vector &masses, Interval span,
                         const RadauStepper::StageVisitor &integrand);
};

/// Times from `first` to before `last`, in a geometric sequence.
std::vector<double> watch_times(double first, double last);

/// The time that masses would take to change entirely, if they moved by `change` in `elapsed`, but
/// no more than `age`. Zero if that change is lost in the level's accuracy.
double time_to_change(const Level &level, const Vector &change, double elapsed, double age);

} // namespace rhoflow::conforming
