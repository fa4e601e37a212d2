#pragma once

#include "solvers/formula/formula.h"

namespace rhoflow {

/// The derivatives by the first `n_variables` variables. With many variables this is far faster
/// than taking them one by one.
std::vector<Formula> gradient_of(const Formula &formula, unsigned n_variables);

} // namespace rhoflow
