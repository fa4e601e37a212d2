// What deal.II supplies to the DG space: the element, and the mesh with its neighbours.

#include "solvers/liouville/dg_space.h"

#include <deal.II/base/quadrature_lib.h>
#include <deal.II/fe/fe_dgq.h>
#include <deal.II/grid/grid_generator.h>
#include <deal.II/grid/grid_tools.h>
#include <deal.II/grid/tria.h>

namespace rhoflow {
namespace {

/// Only the connections matter here, so the cells are unit cubes and their corners are indices.
template <int dim>
std::vector<DgSpace::Column> columns_over(const PhaseMesh &mesh) {
  std::vector<unsigned> n_cells(dim);
  dealii::Point<dim> far_corner;
  for (int axis = 0; axis < dim; ++axis)
    far_corner[axis] = n_cells[axis] = mesh.n_cells(axis);
  dealii::Triangulation<dim> triangulation;
  dealii::GridGenerator::subdivided_hyper_rectangle(triangulation, n_cells, {}, far_corner, true);

  std::vector<DgSpace::Column> columns(triangulation.n_active_cells());
  for (const auto &cell : triangulation.active_cell_iterators()) {
    DgSpace::Column &column = columns[cell->index()];
    for (int axis = 0; axis < dim; ++axis) {
      column.cell[axis] = std::lround(cell->vertex(0)[axis]);
      for (int side = 0; side < 2; ++side)
        column.neighbours[axis][side] = cell->at_boundary(2 * axis + side)
                                            ? DgSpace::wall
                                            : cell->neighbor_index(2 * axis + side);
    }
  }
  for (int axis = 0; axis < dim; ++axis)
    if (mesh.periodic[axis]) {
      using Cell = typename dealii::Triangulation<dim>::cell_iterator;
      std::vector<dealii::GridTools::PeriodicFacePair<Cell>> pairs;
      dealii::GridTools::collect_periodic_faces(triangulation, 2 * axis, 2 * axis + 1, axis, pairs);
      for (const auto &pair : pairs)
        for (int side = 0; side < 2; ++side)
          columns[pair.cell[side]->index()].neighbours[axis][side] = pair.cell[1 - side]->index();
    }
  return columns;
}

} // namespace

std::vector<DgSpace::Column> DgSpace::columns_of(const PhaseMesh &mesh) {
  return mesh.dimension() == 2 ? columns_over<1>(mesh) : columns_over<2>(mesh);
}

LineElement::LineElement(unsigned degree)
    : nodes(degree + 1), weights(as_vector(dealii::QGauss<1>(degree + 1).get_weights())),
      slopes(degree + 1, degree + 1) {
  const dealii::QGauss<1> gauss(degree + 1);
  const dealii::FE_DGQArbitraryNodes<1> element(gauss);
  for (unsigned q = 0; q <= degree; ++q) {
    nodes[q] = gauss.point(q)[0];
    for (unsigned i = 0; i <= degree; ++i)
      slopes(q, i) = element.shape_grad(i, gauss.point(q))[0];
  }
  ends = values(Eigen::Vector2d(0, 1));
}

Matrix LineElement::values(const VectorView &positions) const {
  const dealii::FE_DGQArbitraryNodes<1> element(dealii::QGauss<1>(nodes.size()));
  return Matrix::NullaryExpr(positions.size(), nodes.size(), [&](Index q, Index i) {
    return element.shape_value(i, dealii::Point<1>(positions[q]));
  });
}

} // namespace rhoflow
