#pragma once

#include "solvers/particles/random.h"
#include "solvers/sampling/landscape.h"

namespace rhoflow {

/// A short chain that explores whatever part of a law it is set down in.
struct Scout {
  Point start;
  double heat = 1; ///< Its first temperature, in units of the law's.
};

/// Each scout cools and tunes its steps to its own surroundings for half of `n_steps`. Returns, for
/// each, evenly spaced samples of the other half. They take Barker's proposal (Livingstone and
/// Zanella 2022), which bears bad tuning and steep slopes.
std::vector<Columns> run_scouts(const Marginal &law, const Slope &slope, const Point &scale,
                                std::span<const Scout> scouts, std::size_t n_steps,
                                const RandomStream &random);

} // namespace rhoflow
