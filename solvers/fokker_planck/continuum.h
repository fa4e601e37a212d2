#pragma once

#include "solvers/fokker_planck/refinement.h"

namespace rhoflow::conforming {

/// Where the spectrum turns continuous, if eigenvalues are asked for.
Continuum continuum_of(const Model &model, const Start &start);

/// Solves a task on a box that is at least `width` wide along each unbounded axis.
using WideSolver = std::function<Refined(const Model &, const Task &, double width)>;

/// Rates that were not found well below the continuous spectrum are sought again, in a box so wide
/// that any which it hides lie within the tolerance of the edge. They are the last of `results`.
void settle_continuum(const Model &model, Task task, double diffusivity, std::size_t n_found,
                      const WideSolver &solve_wide, Results &results, Observer &observer);

} // namespace rhoflow::conforming
