#pragma once

#include "solvers/fokker_planck/long_time.h"
#include "solvers/fokker_planck/timeline.h"

namespace rhoflow::conforming {

/// Carries masses through dynamics that repeat. With P the map of one period, many periods are
/// crossed at once in a Krylov space of P. An error of P comes back in each period until the masses
/// have mixed, so a residual counts as many times as that takes.
class Cycles {
public:
  using ModeWatcher = std::function<void(const Generator &, const SlowMode &)>;

  /// The timeline takes the periods that are not skipped, and its watcher sees some of the others.
  Cycles(Timeline &timeline, ModeWatcher watch_mode)
      : timeline(timeline), level(timeline.level), watch_mode(std::move(watch_mode)) {}

  void advance(Vector &masses, Interval span);
  /// Replaces the start by the masses that a period maps to themselves. Returns the number of
  /// periods in which they mix.
  double settle(Vector &masses);
  /// Takes the start on until all has left. `integrand` sees a rule for all that time, which is
  /// right for integrals that are linear in the state.
  void absorb_all(Vector &masses, const RadauStepper::StageVisitor &integrand);

  /// A bound on the share of the mass that skipping has misplaced in the latest masses.
  double error = 0;

private:
  Timeline &timeline;
  const Level &level;
  ModeWatcher watch_mode;
  std::optional<double> known_mixing;
  double most_failed = 0; ///< The most periods that could not be skipped.

  /// The number of periods for which an error lasts, but at most `count`. None if no Krylov space
  /// of a useful size can tell.
  std::optional<double> mixing(const Vector &masses, double count);
  /// Σ Pᵏ over k < count, times the masses on the nodes if there are exits, and else times P - 1
  /// times the masses. Adds to the error.
  std::optional<Vector> summed(const Vector &masses, double count);
  bool skip(Vector &masses, double count);
};

} // namespace rhoflow::conforming
