#include "solvers/fokker_planck/basis.h"

#include "solvers/formula/simd.h"
#include "solvers/numerics/element_tables.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <numeric>

namespace rhoflow::conforming {
namespace {

/// Power iteration on the diagonal mass matrix's inverse times the stiffness matrix.
double largest_eigenvalue(const LobattoBasis &basis) {
  const std::array forward{basis.derivative};
  const std::array backward{basis.derivative.transposed()};
  std::vector<double> mode(basis.size());
  mode[0] = 1;
  double growth = 0;
  for (int iteration = 0; iteration < 40; ++iteration) {
    auto flux = transform(forward, mode);
    std::ranges::transform(flux, basis.weights, flux.begin(), std::multiplies());
    mode = transform(backward, flux);
    growth = mode[0] / basis.weights[0];
    for (unsigned i = 0; i < basis.size(); ++i)
      mode[i] /= basis.weights[i] * growth;
  }
  return growth;
}

LobattoBasis make_basis(unsigned degree) {
  const unsigned n = degree + 1;
  const auto [nodes, weights, slopes] = lobatto_element(degree);
  LobattoBasis basis{degree,
                     {nodes.begin(), nodes.end()},
                     {weights.begin(), weights.end()},
                     {n, n, {slopes.begin(), slopes.end()}},
                     {n, n, {}}};
  for (unsigned row = 0; row < n; ++row) {
    // Mass is conserved because a constant has no slope.
    const auto own = slopes.subspan(std::size_t{row} * n, n);
    basis.derivative.entries[row * n + row] -= std::ranges::fold_left(own, 0.0, std::plus());
    // The rule integrates the square of every polynomial exactly but that of the last.
    const double square = row < degree ? 1 : 2 + 1.0 / degree;
    for (unsigned q = 0; q < n; ++q)
      basis.to_legendre.entries.push_back(
          std::sqrt(2 * row + 1) * std::legendre(row, 2 * nodes[q] - 1) * weights[q] / square);
  }
  basis.stiffness = largest_eigenvalue(basis);
  return basis;
}

} // namespace

LineMatrix LineMatrix::transposed() const {
  LineMatrix result{n_columns, n_rows, {}};
  for (unsigned column = 0; column < n_columns; ++column)
    for (unsigned row = 0; row < n_rows; ++row)
      result.entries.push_back((*this)(row, column));
  return result;
}

std::vector<double> LobattoBasis::lattice_weights(unsigned dim) const {
  return transform(std::vector(dim, LineMatrix{size(), 1, weights}), std::array{1.0});
}

LineMatrix LobattoBasis::values_at(std::span<const double> points) const {
  LineMatrix values{static_cast<unsigned>(points.size()), size(), {}};
  for (const double x : points) {
    // The barycentric formula. On Lobatto nodes its weights are ± the roots of the rule's.
    const std::size_t first = values.entries.size();
    double sum = 0;
    for (unsigned i = 0; i < size(); ++i) {
      const double gap = x == nodes[i] ? 1e-200 : x - nodes[i];
      sum += values.entries.emplace_back((i % 2 == 0 ? 1 : -1) * std::sqrt(weights[i]) / gap);
    }
    for (unsigned i = 0; i < size(); ++i) {
      double &value = values.entries[first + i];
      value = std::abs(value) < 1e-100 * std::abs(sum) ? 0 : value / sum;
    }
  }
  return values;
}

const LobattoBasis &lobatto_basis(unsigned degree) {
  static std::array<LobattoBasis, max_degree + 5> bases;
  static std::array<std::once_flag, bases.size()> made;
  std::call_once(made.at(degree), [&] { bases[degree] = make_basis(degree); });
  return bases[degree];
}

std::vector<double> transform(std::span<const LineMatrix> matrices,
                              std::span<const double> values) {
  // Each pass turns the slowest axis into the fastest, so after all of them the order is back.
  std::vector<double> from(values.begin(), values.end());
  std::vector<double> to;
  for (auto matrix = matrices.rbegin(); matrix != matrices.rend(); ++matrix) {
    const std::size_t n_lines = from.size() / matrix->n_columns;
    to.resize(n_lines * matrix->n_rows);
    from.resize(from.size() + simd::max_lanes);
    simd::dispatch([&](auto lanes) {
      for (std::size_t line = 0; line < n_lines; line += lanes)
        for (unsigned row = 0; row < matrix->n_rows; ++row) {
          simd::Pack<lanes> sum{};
          for (unsigned column = 0; column < matrix->n_columns; ++column)
            sum += (*matrix)(row, column) * simd::load<lanes>(&from[column * n_lines + line]);
          for (std::size_t k = 0; k < lanes && line + k < n_lines; ++k)
            to[(line + k) * matrix->n_rows + row] = sum[k];
        }
    });
    from.swap(to);
  }
  return from;
}

} // namespace rhoflow::conforming
