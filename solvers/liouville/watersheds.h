#pragma once

#include "solvers/liouville/survey.h"
#include "solvers/numerics/nested_lattices.h"

namespace rhoflow {

/// Late in training, a unit's fate jumps across the watersheds between ridges. In two variables,
/// tracers find those, and the jumps of the start and the averages.
std::optional<JumpMap> find_watersheds(const Survey &survey);

} // namespace rhoflow
