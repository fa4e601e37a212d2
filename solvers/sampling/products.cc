#include "solvers/sampling/products.h"

#include "solvers/formula/simd.h"

#include <array>

namespace rhoflow::products {
namespace {

/// A few registers' worth of one row.
template <unsigned lanes, unsigned n_packs>
struct Strip {
  static Strip load(const double *from) {
    Strip strip;
#pragma GCC unroll 4
    for (unsigned k = 0; k < n_packs; ++k)
      strip.packs[k] = simd::load<lanes>(from + k * lanes);
    return strip;
  }
  void store(double *to) const {
#pragma GCC unroll 4
    for (unsigned k = 0; k < n_packs; ++k)
      simd::store(to + k * lanes, packs[k]);
  }
  void add(double factor, const Strip &other) {
#pragma GCC unroll 4
    for (unsigned k = 0; k < n_packs; ++k)
      packs[k] += factor * other.packs[k];
  }

  simd::Pack<lanes> packs[n_packs];
};

/// Calls `kernel(a zero Strip, its first column)` for strips that cover the width.
template <class Kernel>
void for_each_strip(std::size_t width, const Kernel &kernel) {
  simd::dispatch([&](auto lanes) {
    constexpr unsigned n = decltype(lanes)::value;
    std::size_t column = 0;
    for (; column + 3 * n <= width; column += 3 * n)
      kernel(Strip<n, 3>{}, column);
    if (column + 2 * n == width)
      kernel(Strip<n, 2>{}, column);
    else if (column < width)
      kernel(Strip<n, 1>{}, column);
  });
}

struct DenseProduct {
  double *result;
  Strided left;
  const double *right;
  std::size_t width;
  const double *start;      ///< What is added to the product,
  std::size_t start_stride; ///< and the distance between its rows.

  template <class AnyStrip, unsigned n_rows>
  void compute_rows(std::size_t row, std::size_t column) const {
    std::array<AnyStrip, n_rows> sums;
#pragma GCC unroll 4
    for (unsigned i = 0; i < n_rows; ++i)
      sums[i] = AnyStrip::load(start + (row + i) * start_stride + column);
    const double *factors = left.entries + row * left.row_stride;
    for (std::size_t k = 0; k < left.n_columns; ++k, factors += left.column_stride) {
      const auto strip = AnyStrip::load(right + k * width + column);
#pragma GCC unroll 4
      for (unsigned i = 0; i < n_rows; ++i)
        sums[i].add(factors[i * left.row_stride], strip);
    }
#pragma GCC unroll 4
    for (unsigned i = 0; i < n_rows; ++i)
      sums[i].store(result + (row + i) * width + column);
  }

  /// Four rows of three packs, and the operands, just fill sixteen registers.
  void compute() const {
    for_each_strip(width, [product = *this]<class AnyStrip>(AnyStrip, std::size_t column) {
      std::size_t row = 0;
      for (; row + 4 <= product.left.n_rows; row += 4)
        product.compute_rows<AnyStrip, 4>(row, column);
      for (; row < product.left.n_rows; ++row)
        product.compute_rows<AnyStrip, 1>(row, column);
    });
  }
};

} // namespace

void set(double *result, const Strided &left, const double *right, std::size_t width,
         const double *offset) {
  DenseProduct{result, left, right, width, offset, 0}.compute();
}

void add(double *result, const Strided &left, const double *right, std::size_t width) {
  DenseProduct{result, left, right, width, result, width}.compute();
}

void add(double *result, const Examples::Tile &tile, const double *right, std::size_t width) {
  for_each_strip(width, [=, &tile]<class AnyStrip>(AnyStrip, std::size_t column) {
    const double *const rows = right + tile.first_column * width + column;
    const double *value = tile.values.data();
    const std::uint16_t *index = tile.columns.data();
    for (const Examples::Tile::Run run : tile.runs) {
      double *const target = result + run.row * width + column;
      auto sum = AnyStrip::load(target);
      for (const double *const end = value + run.n_entries; value != end; ++value, ++index)
        sum.add(*value, AnyStrip::load(rows + *index * width));
      sum.store(target);
    }
  });
}

void add_transposed(double *result, const Examples::Tile &tile, const double *right,
                    std::size_t width) {
  for_each_strip(width, [=, &tile]<class AnyStrip>(AnyStrip, std::size_t column) {
    double *const rows = result + tile.first_column * width + column;
    const double *value = tile.values.data();
    const std::uint16_t *index = tile.columns.data();
    for (const Examples::Tile::Run run : tile.runs) {
      const auto strip = AnyStrip::load(right + run.row * width + column);
      for (const double *const end = value + run.n_entries; value != end; ++value, ++index) {
        double *const target = rows + *index * width;
        auto sum = AnyStrip::load(target);
        sum.add(*value, strip);
        sum.store(target);
      }
    }
  });
}

} // namespace rhoflow::products
