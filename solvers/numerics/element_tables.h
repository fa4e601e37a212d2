#pragma once

// deal.II's elements and time stepper, as tables that solvers/modules/tabulate.cc writes during
// the build.

#include <span>

namespace rhoflow {

/// The Lagrange polynomials on the points of a quadrature rule for [0, 1].
struct ElementTable {
  std::span<const double> nodes;
  std::span<const double> weights;
  std::span<const double> slopes; ///< By rows: that of function i at node q is entry (q, i).
};

inline constexpr unsigned max_tabulated_degree = 20;

/// FE_DGQArbitraryNodes on the points of QGauss.
ElementTable gauss_element(unsigned degree);
/// FE_Q's polynomials, on the points of QGaussLobatto in increasing order.
ElementTable lobatto_element(unsigned degree);

/// The low-storage Runge-Kutta method with five stages and order four.
struct LowStorageTable {
  std::span<const double> next_shares;
  std::span<const double> total_shares;
};

LowStorageTable low_storage_method();

} // namespace rhoflow
