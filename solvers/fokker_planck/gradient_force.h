#pragma once

#include "solvers/problem/fokker_planck.h"

namespace rhoflow::conforming {

/// The same problem with its force made part of the potential, if that turns it into a gradient
/// flow. Its Gibbs state is then known at any temperature, and its wells can be searched for.
std::optional<FokkerPlanckProblem> as_gradient_flow(const FokkerPlanckProblem &problem);

} // namespace rhoflow::conforming
