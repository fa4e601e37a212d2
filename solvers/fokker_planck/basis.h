#pragma once

#include <array>
#include <span>
#include <vector>

namespace rhoflow::conforming {

inline constexpr unsigned max_degree = 16;

/// A small matrix, by rows.
struct LineMatrix {
  unsigned n_rows = 0;
  unsigned n_columns = 0;
  std::vector<double> entries;

  double operator()(unsigned row, unsigned column) const {
    return entries[row * n_columns + column];
  }
  LineMatrix transposed() const;
};

/// The Lagrange polynomials on the Gauss-Lobatto nodes of [0, 1]: one axis of deal.II's FE_Q.
struct LobattoBasis {
  unsigned degree = 1;
  std::vector<double> nodes;
  std::vector<double> weights;
  LineMatrix derivative;  ///< From values at the nodes to derivatives there.
  LineMatrix to_legendre; ///< To the coefficients of the orthonormal Legendre polynomials.
  double stiffness = 0;   ///< The largest eigenvalue of -d²/dx² on one element.

  unsigned size() const { return degree + 1; }
  /// The weights of the product rule, whose first axis runs fastest.
  std::vector<double> lattice_weights(unsigned dim) const;
  /// From values at the nodes to values at `points`.
  LineMatrix values_at(std::span<const double> points) const;
};

/// For degrees up to `max_degree` + 4.
const LobattoBasis &lobatto_basis(unsigned degree);

/// Applies `matrices[d]` along axis d of a lattice of values whose first axis runs fastest.
std::vector<double> transform(std::span<const LineMatrix> matrices, std::span<const double> values);

} // namespace rhoflow::conforming
