#include "solvers/numerics/spline_grid.h"

#include "solvers/formula/simd.h"

#include <boost/align/aligned_allocator.hpp>

namespace rhoflow {
namespace {

/// One value for each of the four basis functions that live on a cell.
using Four = simd::Pack<4>;

constexpr Index block_size = 256;
constexpr Index filter_reach = 2;

Index n_basis_functions(const SplineGrid::Axis &axis) {
  return axis.n_cells + 3;
}

/// The coefficients of each power of the fraction.
constexpr std::array<Four, 4> basis_terms{Four{1.0 / 6, 2.0 / 3, 1.0 / 6, 0}, Four{-0.5, 0, 0.5, 0},
                                          Four{0.5, -1, 0.5, 0},
                                          Four{-1.0 / 6, 0.5, -0.5, 1.0 / 6}};

Four basis(double s) {
  return ((basis_terms[3] * s + basis_terms[2]) * s + basis_terms[1]) * s + basis_terms[0];
}

Four basis_slope(double s) {
  return (Four{-0.5, 1.5, -1.5, 0.5} * s + Four{1, -2, 1, 0}) * s + Four{-0.5, 0, 0.5, 0};
}

/// The sum of each of four packs, in one pack.
Four sums(const std::array<Four, 4> &packs) {
  const auto pair_sums = [](Four a, Four b) {
    return __builtin_shufflevector(a, b, 0, 4, 2, 6) + __builtin_shufflevector(a, b, 1, 5, 3, 7);
  };
  const Four first = pair_sums(packs[0], packs[1]);
  const Four second = pair_sums(packs[2], packs[3]);
  return __builtin_shufflevector(first, second, 0, 1, 6, 7) +
         __builtin_shufflevector(first, second, 2, 3, 4, 5);
}

std::array<Four, 4> transposed(const std::array<Four, 4> &rows) {
  const Four even_top = __builtin_shufflevector(rows[0], rows[1], 0, 4, 2, 6);
  const Four odd_top = __builtin_shufflevector(rows[0], rows[1], 1, 5, 3, 7);
  const Four even_bottom = __builtin_shufflevector(rows[2], rows[3], 0, 4, 2, 6);
  const Four odd_bottom = __builtin_shufflevector(rows[2], rows[3], 1, 5, 3, 7);
  return {__builtin_shufflevector(even_top, even_bottom, 0, 1, 4, 5),
          __builtin_shufflevector(odd_top, odd_bottom, 0, 1, 4, 5),
          __builtin_shufflevector(even_top, even_bottom, 2, 3, 6, 7),
          __builtin_shufflevector(odd_top, odd_bottom, 2, 3, 6, 7)};
}

/// Where up to `block_size` points lie. Strays, and the padding to a multiple of 4, get cell 0.
template <int dim>
struct Block {
  std::array<int, block_size> first_function;
  std::array<std::array<double, block_size>, dim> fractions;
  std::array<double, block_size> is_inside;
  Index size;

  Block(const SplineGrid &grid, const PointsView &y, Index first, std::vector<Index> &strays)
      : size(std::min(block_size, y.rows() - first)) {
    std::array<const double *, dim> positions;
    std::array<double, dim> origin, scale, n_cells, turns_per_cell;
    for (int k = 0; k < dim; ++k) {
      const SplineGrid::Axis &axis = grid.axes[k];
      positions[k] = y.col(k).data() + first;
      origin[k] = axis.range.lower;
      n_cells[k] = axis.n_cells;
      scale[k] = n_cells[k] / axis.range.width();
      turns_per_cell[k] = axis.periodic ? 1 / n_cells[k] : 0;
    }
    const double stride = n_basis_functions(grid.axes[0]);
    const Index n = size;
    Index n_inside = 0;
#pragma omp simd reduction(+ : n_inside)
    for (Index i = 0; i < n; ++i) {
      bool inside = true;
      double function = 0;
      for (int k = 0; k < dim; ++k) {
        double s = (positions[k][i] - origin[k]) * scale[k];
        s -= n_cells[k] * std::floor(s * turns_per_cell[k]);
        inside = inside & (s >= 0) & (s < n_cells[k]);
        fractions[k][i] = inside ? s - std::floor(s) : 0;
        function += std::floor(s) * (k == 0 ? 1 : stride);
      }
      first_function[i] = static_cast<int>(inside ? function : 0);
      is_inside[i] = inside ? 1 : 0;
      n_inside += inside ? 1 : 0;
    }
    for (Index i = n; i % 4 != 0; ++i) {
      first_function[i] = 0;
      is_inside[i] = 0;
      for (int k = 0; k < dim; ++k)
        fractions[k][i] = 0;
    }
    for (Index i = 0; n_inside < n; ++i)
      if (is_inside[i] == 0) {
        strays.push_back(first + i);
        ++n_inside;
      }
  }
};

void add_to(double *sums, const Four &terms) {
  simd::store(sums, simd::load<4>(sums) + terms);
}

/// Each cell has sums of its own, since a load that overlaps half of a recent store would stall.
/// It has them four times, so that the points of a collapsed ridge do not all wait for each other.
/// They are sums of powers of the fraction, which four points can work out together.
Vector deposit_on_line(const SplineGrid &grid, const PointsView &y, const VectorView &weights,
                       std::vector<Index> &strays) {
  constexpr Index n_copies = 4;
  const Index n_cells = grid.axes[0].n_cells;
  std::vector<double, boost::alignment::aligned_allocator<double, 64>> by_cell(4 * n_copies *
                                                                               n_cells);
  double *const cell_sums = by_cell.data();
  simd::dispatch([&](auto) {
    for (Index first = 0; first < y.rows(); first += block_size) {
      Block<1> block(grid, y, first, strays);
      const Index n = block.size;
      const double *const weight = weights.data() + first;
#pragma omp simd
      for (Index i = 0; i < n; ++i)
        block.is_inside[i] *= weight[i];
      for (Index i = 0; i < n; i += n_copies) {
        const Four s = simd::load<4>(&block.fractions[0][i]);
        const Four constant = simd::load<4>(&block.is_inside[i]);
        const Four linear = constant * s;
        const auto powers = transposed({constant, linear, linear * s, linear * (s * s)});
        for (Index k = 0; k < n_copies; ++k)
          add_to(cell_sums + 4 * (n_copies * block.first_function[i + k] + k), powers[k]);
      }
    }
  });
  Vector total = Vector::Zero(grid.size());
  simd::dispatch([&](auto) {
    for (Index cell = 0; cell < n_cells; ++cell) {
      Four moments{};
      for (Index k = 0; k < n_copies; ++k)
        moments += simd::load<4>(cell_sums + 4 * (n_copies * cell + k));
      Four terms{};
      for (int power = 0; power < 4; ++power)
        terms += moments[power] * basis_terms[power];
      add_to(&total[cell], terms);
    }
  });
  return total;
}

Vector deposit_on_plane(const SplineGrid &grid, const PointsView &y, const VectorView &weights,
                        std::vector<Index> &strays) {
  Vector total = Vector::Zero(grid.size());
  double *const sums = total.data();
  const Index stride = n_basis_functions(grid.axes[0]);
  simd::dispatch([&](auto) {
    for (Index first = 0; first < y.rows(); first += block_size) {
      const Block<2> block(grid, y, first, strays);
      const double *const weight = weights.data() + first;
      for (Index i = 0; i < block.size; ++i) {
        const Four along = basis(block.fractions[0][i]) * (weight[i] * block.is_inside[i]);
        const Four across = basis(block.fractions[1][i]);
        for (int row = 0; row < 4; ++row)
          add_to(sums + block.first_function[i] + row * stride, along * across[row]);
      }
    }
  });
  return total;
}

/// At the four points from i on: the derivative by cell fraction, then the value.
std::array<Four, 2> jets(const Block<1> &block, Index i, const double *coefficients, Index) {
  const auto at = [&](Index k) {
    return simd::load<4>(coefficients + block.first_function[i + k]);
  };
  const auto [a, b, c, d] = transposed({at(0), at(1), at(2), at(3)});
  const Four s = simd::load<4>(&block.fractions[0][i]);
  const Four slope = (c - a) * 0.5;
  const Four curvature = a + c - 2 * b;
  const Four jerk = d - a + 3 * (b - c);
  return {slope + s * (curvature + 0.5 * s * jerk),
          b + (1.0 / 6) * curvature + s * (slope + s * (0.5 * curvature + (1.0 / 6) * s * jerk))};
}

std::array<Four, 3> jets(const Block<2> &block, Index i, const double *coefficients, Index stride) {
  std::array<std::array<Four, 4>, 3> terms;
  for (int k = 0; k < 4; ++k) {
    const Four across = basis(block.fractions[1][i + k]);
    const Four slope_across = basis_slope(block.fractions[1][i + k]);
    Four line{};
    Four line_slope{};
    for (int row = 0; row < 4; ++row) {
      const Four values = simd::load<4>(coefficients + block.first_function[i + k] + row * stride);
      line += values * across[row];
      line_slope += values * slope_across[row];
    }
    const Four along = basis(block.fractions[0][i + k]);
    terms[0][k] = line * basis_slope(block.fractions[0][i + k]);
    terms[1][k] = line_slope * along;
    terms[2][k] = line * along;
  }
  return {sums(terms[0]), sums(terms[1]), sums(terms[2])};
}

template <int dim>
void gather_blocks(const SplineGrid &grid, const double *coefficients, const PointsView &y,
                   Eigen::Ref<Matrix> &result, std::vector<Index> &strays) {
  const Index stride = n_basis_functions(grid.axes[0]);
  std::array<double, dim + 1> scales;
  scales.fill(1);
  for (int k = 0; k < dim; ++k)
    scales[k] = 1 / grid.axes[k].spacing();
  simd::dispatch([&](auto) {
    std::array<double *, dim + 1> columns;
    for (int k = 0; k <= dim; ++k)
      columns[k] = result.col(k).data();
    for (Index first = 0; first < y.rows(); first += block_size) {
      const Block<dim> block(grid, y, first, strays);
      for (Index i = 0, n = block.size; i < n; i += 4) {
        const auto values = jets(block, i, coefficients, stride);
        for (int k = 0; k <= dim; ++k)
          if (const Four scaled = values[k] * scales[k]; i + 4 <= n)
            simd::store(columns[k] + first + i, scaled);
          else
            std::memcpy(columns[k] + first + i, &scaled, (n - i) * sizeof(double));
      }
    }
  });
}

/// Down the columns: f - d2 f / 6 + 7 d4 f / 240, in central differences.
Matrix filtered(const Matrix &samples) {
  const Index n = samples.rows() - 2 * filter_reach;
  const auto shifted = [&](Index by) { return samples.middleRows(filter_reach + by, n); };
  return 181.0 / 120 * shifted(0) - 17.0 / 60 * (shifted(-1) + shifted(1)) +
         7.0 / 240 * (shifted(-2) + shifted(2));
}

} // namespace

Index SplineGrid::size() const {
  return n_basis_functions(axes[0]) * (axes.size() > 1 ? n_basis_functions(axes[1]) : 1);
}

Matrix SplineGrid::sample_points() const {
  std::vector<Vector> lines;
  for (const Axis &axis : axes) {
    const double margin = (1 + filter_reach) * axis.spacing();
    lines.emplace_back(Vector::LinSpaced(n_basis_functions(axis) + 2 * filter_reach,
                                         axis.range.lower - margin, axis.range.upper + margin));
  }
  return tensor_points(lines);
}

Vector SplineGrid::coefficients(const VectorView &samples) const {
  const Index n_rows = n_basis_functions(axes[0]) + 2 * filter_reach;
  Matrix table =
      filtered(Eigen::Map<const Matrix>(samples.data(), n_rows, samples.size() / n_rows));
  if (axes.size() > 1)
    table = filtered(table.transpose()).transpose();
  return table.reshaped();
}

Vector SplineGrid::deposit(const PointsView &y, const VectorView &weights,
                           std::vector<Index> &strays) const {
  return (axes.size() == 1 ? deposit_on_line : deposit_on_plane)(*this, y, weights, strays);
}

void SplineGrid::gather(const Vector &coefficients, const PointsView &y, Eigen::Ref<Matrix> result,
                        std::vector<Index> &strays) const {
  if (axes.size() == 1)
    gather_blocks<1>(*this, coefficients.data(), y, result, strays);
  else
    gather_blocks<2>(*this, coefficients.data(), y, result, strays);
}

} // namespace rhoflow
