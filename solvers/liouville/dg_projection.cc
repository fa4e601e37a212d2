#include "solvers/liouville/cubature.h"
#include "solvers/liouville/dg_space.h"
#include "solvers/numerics/parallel.h"

namespace rhoflow {
namespace {

/// The nodal values of the L2 projection on `cell`, with the first axis running fastest.
Vector projection(const Integrand &integrand, const LineElement &element, const Box &cell,
                  double max_points, std::uint64_t seed) {
  constexpr double accuracy = 1e-9;
  Cubature cubature(integrand, nullptr, seed);
  cubature.add({cell});
  cubature.refine([](const Cubature::Sum &sum) { return accuracy * sum.size; }, max_points);

  Vector nodal = Vector::Zero(static_cast<Index>(std::pow(element.nodes.size(), cell.size())));
  for (const Cubature::Cell &part : cubature.cells) {
    if (part.size == 0)
      continue;
    const WeightedPoints rule = part.rule();
    const auto tests = [&](unsigned axis) -> Matrix {
      const Interval side = cell[axis];
      return element.values((rule.points.col(axis).array() - side.lower).matrix() / side.width()) *
             (side.width() * element.weights).cwiseInverse().asDiagonal();
    };
    Matrix products =
        rule.weights.cwiseProduct(finite_or_zero(evaluate(integrand.evaluator, rule.points)))
            .asDiagonal() *
        tests(0);
    if (cell.size() == 3) {
      const Matrix second = tests(1);
      Matrix pairs(products.rows(), products.cols() * second.cols());
      for (Index k = 0; k < second.cols(); ++k)
        pairs.middleCols(k * products.cols(), products.cols()) =
            second.col(k).asDiagonal() * products;
      products.swap(pairs);
    }
    nodal += (products.transpose() * tests(cell.size() - 1)).reshaped();
  }
  return nodal;
}

} // namespace

void DgSpace::project_rough_cells(const Formula &formula, std::span<double> values) const {
  // What is narrow beside a sixth of the box would take many cells to resolve by nodal values.
  constexpr double n_gaps = 6;
  constexpr double all_points = 1e6;
  constexpr double least_points = 4e3;
  Box box;
  for (const std::vector<double> &edges : mesh.edges)
    box.push_back({edges.front(), edges.back()});
  const Integrand integrand(formula, box, n_gaps);
  if (integrand.features.is_empty())
    return;

  const Index n_c_cells = mesh.n_cells(dimension() - 1);
  std::vector<Index> rough;
  for (Index i = 0; i < n_columns() * n_c_cells; ++i)
    if (integrand.features.meets(gauss_cell::without_faces(cell_box(i / n_c_cells, i % n_c_cells))))
      rough.push_back(i);
  const double max_points =
      (dimension() == 2 ? 0.25 : 1) *
      std::max(least_points, all_points / std::max(team->sum(1.0 * rough.size()), 2.0));
  parallel_for(rough.size(), [&](std::size_t k) {
    const Index column = rough[k] / n_c_cells;
    const Index c_cell = rough[k] % n_c_cells;
    const Vector nodal = projection(integrand, element, cell_box(column, c_cell), max_points,
                                    first_column * n_c_cells + rough[k]);
    for (Index i = 0; i < nodal.size(); ++i)
      values[index(column, i % n_y_nodes, c_cell, i / n_y_nodes)] = nodal[i];
  });
}

} // namespace rhoflow
