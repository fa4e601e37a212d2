#pragma once

#include "solvers/fokker_planck/resolvent.h"

namespace rhoflow::conforming {

/// The L-stable method of order four by Hairer and Wanner, whose five stages are each one implicit
/// Euler step. It never applies L by itself, which on a mesh that is cut apart would lack the
/// fluxes.
class SdirkStepper {
public:
  /// Errors that diffusion smooths away within `smoothing_time` of a switch count less.
  SdirkStepper(const Level &level, double smoothing_time)
      : level(level), smoothing_time(smoothing_time) {}

  /// Advances the masses across a span within which the dynamics are smooth, as they have been
  /// since `last_switch`. The steps are equal if the problem gives their length, and else adaptive.
  void advance(Vector &masses, Interval span, double last_switch);

  double longest_taken = 0;

private:
  const Level &level;
  double smoothing_time;
  double proposed = 0;
  std::optional<Generator> generator;
  std::optional<Resolvent> resolvent;

  /// Returns the new masses, and the size of their error.
  std::pair<Vector, double> step(Vector masses, double now, double length, Interval span);
  Vector implicit_euler(const Vector &masses) const;
};

} // namespace rhoflow::conforming
