#pragma once

#include "solvers/formula/formula.h"

namespace rhoflow {

/// A continuous formula whose gradient is `field`, if one is found. That it is the gradient is
/// shown by algebra, so a rotation in however small a part of space is noticed. Polynomials are
/// written about `centre`.
std::optional<Formula> antiderivative(std::span<const Formula> field,
                                      std::span<const double> centre);

} // namespace rhoflow
