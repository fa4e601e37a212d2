#pragma once

#include <functional>
#include <span>

namespace rhoflow::conforming {

using MatrixProduct = std::function<void(std::span<const double> from, std::span<double> to)>;

/// Overwrites a right-hand side by the solution, once the residual has fallen by `reduction`.
/// Throws `Stalled` if it does not.
void solve_iteratively(const MatrixProduct &multiply, bool is_positive_definite, double reduction,
                       std::span<double> values);

} // namespace rhoflow::conforming
