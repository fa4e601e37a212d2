#pragma once

#include "meshes/interfaces.h"
#include "solvers/problem/fokker_planck.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow {

namespace conforming {
struct Task;
struct Refined;
/// Puts another scheme's results in place of those of a refined solution, and reports its fields.
using Rerun = std::function<void(const Task &, Refined &)>;
} // namespace conforming

/// Solves the problem to its tolerance, with spectral elements on a mesh that fits its interfaces.
Results solve_fokker_planck(const FokkerPlanckProblem &problem, Observer &observer,
                            const conforming::Rerun &rerun = {});

/// What can be told about a problem without solving it.
struct FokkerPlanckSurvey {
  Box box; ///< A first guess at where the density goes.
  Interfaces interfaces;
  std::vector<Formula> moving_interfaces;
  std::vector<double> switch_times; ///< Up to the last output time, or within one period.
  /// Why the error bars may not hold: bounds have left a question open on which they rest.
  std::optional<std::string> doubt;
  /// Other claims that bounds have left open. A solve stops where it finds one of them false.
  std::vector<std::string> unproven;
};

/// Throws an `InputError` for each fault that shows without solving.
FokkerPlanckSurvey survey_fokker_planck(const FokkerPlanckProblem &problem);

} // namespace rhoflow
