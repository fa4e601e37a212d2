#pragma once

#include "solvers/fokker_planck/refinement.h"

namespace rhoflow::conforming {

/// Where the spectrum turns continuous, if eigenvalues are asked for.
Continuum continuum_of(const Model &model, const Start &start);

/// Solves a task on a box that is at least `width` wide along each unbounded axis.
using WideSolver = std::function<Refined(const Model &, const Task &, double width)>;

/// Completes the eigenvalues, which are the last of the results, where a continuous spectrum
/// may have a say in them.
void settle_continuum(Task task, double diffusivity, const WideSolver &solve_wide, Refined &refined,
                      Observer &observer);

} // namespace rhoflow::conforming
