#pragma once

#include "solvers/fokker_planck/generator.h"

namespace rhoflow::conforming {

/// Receives the state at the time with the given number.
using StateVisitor = std::function<void(std::size_t index, const Vector &u)>;

/// Visits exp(-t L) u for each of the increasing, positive `times`. The work grows with the
/// logarithm of the last time.
void apply_exponential(const Generator &generator, Vector u, std::span<const double> times,
                       const StateVisitor &visit);

} // namespace rhoflow::conforming
