#include "solvers/liouville/spline_grid.h"

#include "solvers/formula/simd.h"

namespace rhoflow {
namespace {

/// One value for each of the four basis functions that live on a cell.
using Four = simd::Pack<4>;

constexpr Index block_size = 256;
constexpr Index filter_reach = 2;

Index n_basis_functions(const SplineGrid::Axis &axis) {
  return axis.n_cells + 3;
}

Four basis(double s) {
  return ((Four{-1.0 / 6, 0.5, -0.5, 1.0 / 6} * s + Four{0.5, -1, 0.5, 0}) * s +
          Four{-0.5, 0, 0.5, 0}) *
             s +
         Four{1.0 / 6, 2.0 / 3, 1.0 / 6, 0};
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

/// Where up to `block_size` points lie. Strays, and the padding to a multiple of 4, get cell 0.
template <int dim>
struct Block {
  std::array<int, block_size> first_function;
  std::array<std::array<double, block_size>, dim> fractions;
  std::array<double, block_size> is_inside;
  Index size;

  Block(const SplineGrid &grid, const PointsView &y, Index first, std::vector<Index> &strays)
      : size(std::min(block_size, y.rows() - first)) {
    first_function.fill(0);
    is_inside.fill(1);
    for (int k = 0; k < dim; ++k)
      locate(grid.axes[k], y.col(k).data() + first, k == 0 ? 1 : n_basis_functions(grid.axes[0]),
             fractions[k]);
    double n_inside = 0;
#pragma omp simd reduction(+ : n_inside)
    for (Index i = 0; i < block_size; ++i)
      n_inside += is_inside[i];
    for (Index i = 0; n_inside < block_size && i < size; ++i)
      if (is_inside[i] == 0)
        strays.push_back(first + i);
  }

  void locate(const SplineGrid::Axis &axis, const double *positions, int stride,
              std::array<double, block_size> &fraction) {
    const double origin = axis.range.lower;
    const double scale = 1 / axis.spacing();
    const double n_cells = axis.n_cells;
    const double turns_per_cell = axis.periodic ? 1 / n_cells : 0;
    const Index n = size;
#pragma omp simd
    for (Index i = 0; i < n; ++i) {
      double s = (positions[i] - origin) * scale;
      s -= n_cells * std::floor(s * turns_per_cell);
      const bool inside = (s >= 0) & (s < n_cells);
      s = inside ? s : 0;
      is_inside[i] = inside ? is_inside[i] : 0;
      const int cell = static_cast<int>(s);
      fraction[i] = s - cell;
      first_function[i] += stride * cell;
    }
    std::fill(fraction.begin() + n, fraction.end(), 0);
  }
};

void add_to(double *sums, const Four &terms) {
  simd::store(sums, simd::load<4>(sums) + terms);
}

/// Each cell has four sums of its own: a load that overlaps half of a recent store would stall.
Vector deposit_on_line(const SplineGrid &grid, const PointsView &y, const VectorView &weights,
                       std::vector<Index> &strays) {
  Matrix by_cell = Matrix::Zero(4, grid.axes[0].n_cells);
  double *const cell_sums = by_cell.data();
  simd::dispatch([&](auto) {
    for (Index first = 0; first < y.rows(); first += block_size) {
      const Block<1> block(grid, y, first, strays);
      const double *const weight = weights.data() + first;
      for (Index i = 0; i < block.size; ++i)
        add_to(cell_sums + 4 * block.first_function[i],
               basis(block.fractions[0][i]) * (weight[i] * block.is_inside[i]));
    }
  });
  Vector total = Vector::Zero(grid.size());
  for (Index k = 0; k < 4; ++k)
    total.segment(k, by_cell.cols()) += by_cell.row(k);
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

/// The terms whose sums are the derivatives, by cell fraction, and then the value at point i.
template <int dim>
std::array<Four, dim + 1> terms_at(const Block<dim> &block, Index i, const double *coefficients,
                                   Index stride) {
  const double *const corner = coefficients + block.first_function[i];
  const Four along = basis(block.fractions[0][i]);
  const Four slope_along = basis_slope(block.fractions[0][i]);
  if constexpr (dim == 1) {
    const Four line = simd::load<4>(corner);
    return {line * slope_along, line * along};
  } else {
    const Four across = basis(block.fractions[1][i]);
    const Four slope_across = basis_slope(block.fractions[1][i]);
    Four line{};
    Four line_slope{};
    for (int row = 0; row < 4; ++row) {
      const Four values = simd::load<4>(corner + row * stride);
      line += values * across[row];
      line_slope += values * slope_across[row];
    }
    return {line * slope_along, line_slope * along, line * along};
  }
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
    std::array<std::array<double, block_size>, dim + 1> values;
    for (Index first = 0; first < y.rows(); first += block_size) {
      const Block<dim> block(grid, y, first, strays);
      for (Index i = 0; i < block.size; i += 4) {
        const auto a = terms_at(block, i, coefficients, stride);
        const auto b = terms_at(block, i + 1, coefficients, stride);
        const auto c = terms_at(block, i + 2, coefficients, stride);
        const auto d = terms_at(block, i + 3, coefficients, stride);
        for (int k = 0; k <= dim; ++k)
          simd::store(&values[k][i], sums({a[k], b[k], c[k], d[k]}) * scales[k]);
      }
      for (int k = 0; k <= dim; ++k)
        std::copy_n(values[k].begin(), block.size, result.col(k).data() + first);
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
  (axes.size() == 1 ? gather_blocks<1> : gather_blocks<2>)(*this, coefficients.data(), y, result,
                                                           strays);
}

} // namespace rhoflow
