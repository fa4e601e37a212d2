#pragma once

#include "solvers/fokker_planck/solution.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow::conforming {

/// What must hold for any sound solution, whatever its error.
struct Checks {
  Table table{"checks", {"time", "mass_defect", "negative_mass", "current_jump"}};
  double mass_defect = 0;
  double negative_mass = 0;
  double current_jump = 0; ///< The integral of |[n·J]| over the interfaces.
  std::optional<double> gibbs_free_energy;

  std::string summary(const Model &model, const Results &results) const;
};

/// Sends the fields at each snapshot to the observer, and adds to the checks.
void report_fields(const Solution &solution, Checks &checks, Observer &observer);

} // namespace rhoflow::conforming
