#include "solvers/numerics/cross_approximation.h"

#include "solvers/formula/simd.h"
#include "solvers/numerics/parallel.h"

namespace rhoflow {
namespace {

struct ColumnSizes {
  Vector largest;
  Vector norms;
};

/// Subtracts column * row^T, and measures what is left, in one pass over the matrix.
ColumnSizes eliminate(Matrix &matrix, const Vector &column, const Vector &row,
                      const Vector &row_weights) {
  ColumnSizes sizes{Vector(matrix.cols()), Vector(matrix.cols())};
  const Index n_rows = matrix.rows();
  for_each_chunk(matrix.cols(), 1 + 100'000 / n_rows, [&](const Chunk &chunk) {
    simd::dispatch([&](auto) {
      for (std::size_t j = chunk.first; j < chunk.first + chunk.size; ++j) {
        double *const entries = matrix.col(j).data();
        const double *const pivot_column = column.data();
        const double *const weights = row_weights.data();
        const double factor = row[j];
        double largest = 0;
        double norm = 0;
#pragma omp simd reduction(max : largest) reduction(+ : norm)
        for (Index i = 0; i < n_rows; ++i) {
          entries[i] -= factor * pivot_column[i];
          const double size = std::abs(entries[i]);
          largest = size > largest ? size : largest;
          norm += weights[i] * size;
        }
        sizes.largest[j] = largest;
        sizes.norms[j] = norm;
      }
    });
  });
  return sizes;
}

} // namespace

CrossApproximation cross_approximation(Matrix matrix, const Vector &row_weights, double tolerance,
                                       Index max_rank) {
  max_rank = std::min({max_rank, matrix.rows(), matrix.cols()});
  CrossApproximation cross{};
  std::vector<Vector> lower{Vector::Zero(matrix.rows())};
  std::vector<Vector> upper{Vector::Zero(matrix.cols())};
  double first_pivot = 0;
  for (Index rank = 0;; ++rank) {
    const ColumnSizes sizes = eliminate(matrix, lower.back(), upper.back(), row_weights);
    cross.residual = sizes.norms.mean();
    Index row = 0;
    Index column = 0;
    const double pivot = sizes.largest.maxCoeff(&column);
    first_pivot = std::max(first_pivot, pivot);
    if (cross.residual <= tolerance || rank == max_rank || pivot <= 1e-14 * first_pivot)
      break;
    matrix.col(column).cwiseAbs().maxCoeff(&row);
    cross.rows.push_back(row);
    cross.columns.push_back(column);
    lower.emplace_back(matrix.col(column) / matrix(row, column));
    upper.emplace_back(matrix.row(row));
  }

  const Index rank = cross.rows.size();
  cross.factors.resize(rank, rank);
  for (Index j = 0; j < rank; ++j)
    for (Index i = 0; i < rank; ++i)
      cross.factors(i, j) = i > j ? lower[j + 1][cross.rows[i]] : upper[i + 1][cross.columns[j]];
  return cross;
}

} // namespace rhoflow
