#pragma once

#include "solvers/problem/examples.h"

/// Products with a matrix that is only a few columns wide, for which BLAS spends most of its time
/// on packing. Such a matrix is stored by rows of `width` numbers, a multiple of `simd::n_lanes()`.
namespace rhoflow::products {

/// Any matrix, or its transpose, or one number repeated.
struct Strided {
  const double *entries;
  std::size_t n_rows;
  std::size_t n_columns;
  std::size_t row_stride;
  std::size_t column_stride;

  Strided transposed() const { return {entries, n_columns, n_rows, column_stride, row_stride}; }
};

/// result = left * right + the row `offset` in every row.
void set(double *result, const Strided &left, const double *right, std::size_t width,
         const double *offset);
/// result += left * right
void add(double *result, const Strided &left, const double *right, std::size_t width);

/// result += tile * right, where `right` has a row for every column of the examples.
void add(double *result, const Examples::Tile &tile, const double *right, std::size_t width);
/// result += transposed tile * right, where `result` has a row for every column of the examples.
void add_transposed(double *result, const Examples::Tile &tile, const double *right,
                    std::size_t width);

} // namespace rhoflow::products
