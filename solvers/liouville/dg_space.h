#pragma once

#include "solvers/numerics/dense.h"
#include "solvers/numerics/team.h"
#include "solvers/problem/frame.h"

namespace rhoflow {

/// The cell ends along each axis of a box in phase space. The last axis is c.
struct PhaseMesh {
  std::vector<std::vector<double>> edges;
  std::vector<bool> periodic;

  unsigned dimension() const { return edges.size(); }
  Index n_cells(unsigned axis) const { return edges[axis].size() - 1; }
  Interval cell(unsigned axis, Index i) const { return {edges[axis][i], edges[axis][i + 1]}; }
};

/// The Lagrange basis on the Gauss points of [0, 1], on which the mass matrix is diagonal.
struct LineElement {
  explicit LineElement(unsigned degree);
  /// A row for each position, and a column for each basis function.
  Matrix values(const VectorView &positions) const;

  Vector nodes;
  Vector weights;
  Matrix slopes; ///< (q, i): the derivative of function i at node q.
  Matrix ends;   ///< (side, i): function i at 0 and at 1.
};

/// Discontinuous elements on a phase mesh, laid out for vector instructions and for MPI.
///
/// A column is one cell of the mesh in y with all the cells above it along c. The field U is shared
/// by a column, so its cells go side by side into the lanes of vector registers. A column's values
/// are contiguous, as [batch of cells][y node][c node][lane], and it reaches its neighbours by
/// index. So columns are what threads share out, and what a rank owns or holds as ghosts. All
/// counts, nodes and values are those of this rank's own columns.
class DgSpace {
public:
  /// A mesh that is too small to share is kept whole on each rank. With `keeps_rows`, it is cut
  /// only across the last axis of y.
  DgSpace(PhaseMesh mesh, unsigned degree, const Team &ranks = Team::alone(),
          bool keeps_rows = false);

  static constexpr Index wall = -1;
  struct Column {
    std::array<Index, 2> cell;                      ///< Along each axis of y.
    std::array<std::array<Index, 2>, 2> neighbours; ///< [axis][side]: a column, a ghost, or `wall`.
  };

  unsigned dimension() const { return mesh.dimension(); }
  Index n_columns() const { return columns.size(); }
  Index batch_size() const { return n_y_nodes * n_nodes * n_lanes; }
  Index column_size() const { return n_batches * batch_size(); }
  /// Includes the padding of the last batch, which stays zero.
  Index size() const { return n_columns() * column_size(); }
  Index n_unknowns() const {
    return n_columns() * n_y_nodes * n_nodes * mesh.n_cells(dimension() - 1);
  }
  Index index(Index column, Index y_node, Index c_cell, Index c_node) const {
    return column * column_size() + c_cell / n_lanes * batch_size() +
           (y_node * n_nodes + c_node) * n_lanes + c_cell % n_lanes;
  }
  /// Over all ranks.
  Index n_whole_columns() const {
    return mesh.n_cells(0) * (dimension() == 3 ? mesh.n_cells(1) : 1);
  }
  /// The same on all ranks, and about `size()`.
  double mean_size() const { return 1.0 * n_whole_columns() * column_size() / team->size; }
  /// The values on the other ranks' columns that touch ours, which are numbered after ours.
  Vector ghosts_of(const double *values) const;
  const double *column_in(const double *values, const double *ghosts, Index column) const {
    return column < n_columns() ? values + column * column_size()
                                : ghosts + (column - n_columns()) * column_size();
  }
  /// From a row for each of our y nodes, to one for each of all ranks.
  Matrix on_all_y_nodes(const Matrix &own) const;

  /// How many columns are worth a task of their own.
  std::size_t columns_per_task() const { return 1 + 12'000 / column_size(); }

  /// The nodes of one column in the order of its values, with their quadrature weights.
  WeightedPoints column_nodes(Index column) const;
  /// Nodal values, except on cells that a switch or a layer of the formula meets: there, its L2
  /// projection.
  void represent(const Formula &formula, std::span<double> values) const;
  /// The integrals over c of c^0, c^1 and c^2 times the function, times each y node's weight.
  Matrix moments(std::span<const double> values) const;
  /// Adds c times a function of y, given at the y nodes.
  void add_times_c(const Vector &heights, Vector &values) const;
  /// The diagonal of the mass matrix.
  Vector weights() const;
  /// The derivative along an axis, cell by cell.
  Vector derivative(const VectorView &values, unsigned axis) const;
  /// The function at the grid's points; zero outside the mesh.
  Vector sample(std::span<const double> values, const UniformGrid &grid) const;

  PhaseMesh mesh;
  LineElement element;
  Index n_nodes;   ///< Along one axis of a cell.
  Index n_y_nodes; ///< In a column, with the first axis running fastest.
  Index n_lanes;
  Index n_batches;
  const Team *team;
  Index first_column = 0; ///< Among those of all ranks.
  std::vector<Column> columns;

  WeightedPoints y_nodes;  ///< Column by column.
  Matrix c_nodes;          ///< ([c node][lane], batch)
  Matrix c_weights;        ///< Likewise.
  Vector c_inverse_widths; ///< For each cell; zero in the padding.

private:
  Index n_ghosts = 0;
  std::shared_ptr<Halo> halo;

  void make_own_columns(const Team &ranks, bool keeps_rows);
  Box cell_box(Index column, Index c_cell) const;
  void project_rough_cells(const Formula &formula, std::span<double> values) const;
};

} // namespace rhoflow
