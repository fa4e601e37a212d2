#pragma once

#include "solvers/numerics/dense.h"

namespace rhoflow {

/// A = A(:, columns) A(rows, columns)^-1 A(rows, :) + residual.
struct CrossApproximation {
  std::vector<Index> rows;
  std::vector<Index> columns;
  Matrix factors;  ///< A(rows, columns) = L U, packed; L has ones on its diagonal.
  double residual; ///< In the norm that `cross_approximation` describes.
};

/// Gaussian elimination with complete pivoting. It stops at `max_rank`, or once the mean over the
/// columns of sum_i row_weights[i] |residual(i, j)| is at most `tolerance`.
CrossApproximation cross_approximation(Matrix matrix, const Vector &row_weights, double tolerance,
                                       Index max_rank);

} // namespace rhoflow
