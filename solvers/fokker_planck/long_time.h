#pragma once

#include "solvers/fokker_planck/resolvent.h"

/// What dynamics that do not depend on time do in the end.
namespace rhoflow::conforming {

/// The mode that decays last, roughly.
struct SlowMode {
  Vector shape; ///< Empty where that would cost too many iterative solves.
  double time;  ///< About the inverse of its rate.
};

struct Limit {
  Vector u;
  SlowMode slowest;
  double error; ///< A bound on the share of the mass that the linear algebra has misplaced.
};

/// Whether the domain has pieces, or a variable has values, between which no mass moves.
bool keeps_mass_apart(const Level &level);

/// The limit of `start` in a closed system, accepted once the change of an implicit step, over the
/// gap, is small.
Limit stationary_state(const Generator &generator, const Vector &start);

struct Absorption {
  Vector integral;  ///< Of the masses on the nodes over all time; then what each exit gets.
  Limit occupation; ///< Likewise for the state `early`, with mass 1.
};

Absorption absorption_of(const Generator &generator, const Vector &masses, const Vector &early);

/// Looks for no slower mode than one that lasts until `horizon`.
SlowMode slowest_mode(const Generator &generator, double horizon);

/// Masses of total size 1, of which every slow mode has a part. They add up to zero unless there
/// are exits. `settled` has mass 1.
Vector slow_probe(const Generator &generator, const Vector &settled);

/// Whether, in the symmetric form, `u` is still to change when round-off has begun to act as a
/// leak, and that is before `time`.
bool outlasts_round_off(const Generator &generator, const Vector &u, double time);

} // namespace rhoflow::conforming
