#include "solvers/studies/density_sample.h"

#include "meshes/geometry.h"
#include "solvers/io/lagrange_basis.h"
#include "solvers/numerics/element_tables.h"

namespace rhoflow {

DensitySample DensitySample::of(double time, const DensityView &view) {
  const LagrangeCells cells = view.cells();
  const unsigned dim = cells.points.size();
  const unsigned n_corners = integer_power(cells.degree + 1, dim);
  const unsigned n = view.degree() + 2;
  const ElementTable gauss = gauss_element(n - 1);
  const LagrangeBasis basis(cells.degree, gauss.nodes);

  DensitySample sample{time, Columns(dim)};
  std::vector matrices(dim, basis.values);
  for (std::size_t first = 0; first < cells.points[0].size(); first += n_corners) {
    std::vector<Triad> tangents(integer_power(n, dim));
    for (unsigned d = 0; d < dim; ++d) {
      const auto shape = std::span(cells.points[d]).subspan(first, n_corners);
      std::ranges::copy(conforming::transform(matrices, shape),
                        std::back_inserter(sample.points[d]));
      for (unsigned axis = 0; axis < dim; ++axis) {
        matrices[axis] = basis.slopes;
        for (std::size_t i = 0; const double slope : conforming::transform(matrices, shape))
          tangents[i++][axis][d] = slope;
        matrices[axis] = basis.values;
      }
    }
    for (unsigned i = 0; i < tangents.size(); ++i) {
      double &weight = sample.weights.emplace_back(std::abs(tangents[i].determinant()));
      for (unsigned d = 0; d < dim; ++d)
        weight *= gauss.weights[lattice_place(i, n)[d]];
    }
  }
  sample.values = view.at(sample.points);
  return sample;
}

DensityNorms distance_between(const DensitySample &sample, const std::vector<double> &others) {
  double square = 0;
  double sum = 0;
  double largest = 0;
  for (std::size_t i = 0; i < others.size(); ++i) {
    const double gap = std::abs(sample.values[i] - others[i]);
    square += sample.weights[i] * gap * gap;
    sum += sample.weights[i] * gap;
    largest = std::max(largest, gap);
  }
  return {std::sqrt(square), sum, largest};
}

} // namespace rhoflow
