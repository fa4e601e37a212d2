#pragma once

#include "solvers/fokker_planck/refinement.h"

namespace rhoflow::conforming {

/// An average or a density that is smaller than the tolerance meets it without one right digit.
/// Where that is cheap, this solves for each such result again, to a tolerance relative to itself,
/// and keeps what gains by it.
void sharpen_rare_results(const Model &model, Refined &refined);

} // namespace rhoflow::conforming
