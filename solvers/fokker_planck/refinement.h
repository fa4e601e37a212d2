#pragma once

#include "solvers/fokker_planck/scout.h"
#include "solvers/fokker_planck/solution.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow::conforming {

/// The best solution found, with an error estimate for each of its readings.
struct Refined {
  std::shared_ptr<const Solution> solution;
  Results results;
  std::string mesh_summary;
  bool has_estimates = false; ///< Otherwise the solution stalled, and its errors are unknown.
  double work = 0;            ///< Of the last solve.
};

/// Adapts the box, the mesh and the degree until two solutions of different degrees on one mesh
/// agree to the tolerance, or until that is out of reach. Throws an `InputError` if what is
/// asked for turns out to be infinite.
Refined refine_to_tolerance(const Model &model, const Task &task, FittedMesh mesh, Budget &budget,
                            Observer &observer, Rarity rarity = Rarity::absolute);

/// Throws an `InputError` if the mesh that the user fixed is beyond the limit on memory.
void require_affordable_cells(const Model &model);

/// The degree of the first solves.
unsigned first_degree(const Model &model, bool is_grid);

} // namespace rhoflow::conforming
