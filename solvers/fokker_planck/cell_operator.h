#pragma once

#include "solvers/fokker_planck/space.h"

#include <memory>

namespace rhoflow::conforming {

/// Cells in batches, one to each lane of a vector register, and where their results belong.
struct BatchLayout {
  static constexpr unsigned lanes = 4;

  explicit BatchLayout(const Space &space);

  std::size_t slot(std::size_t cell, unsigned local) const {
    return (cell / lanes * n_local + local) * lanes + cell % lanes;
  }
  std::size_t n_slots() const { return node_in_slot.size(); }
  /// The sum of a node's slots.
  double gather(const double *slots, std::size_t node) const;
  /// The same for a run of nodes.
  void gather(const double *slots, std::size_t first_node, std::span<double> sums) const;

  unsigned n_local;
  std::vector<unsigned> node_in_slot;

private:
  std::vector<unsigned> first_slot;
  std::vector<std::pair<unsigned, unsigned>> other_slots; ///< (node, slot), sorted.
};

/// The cell terms of a weak form in reference coordinates, with its quadrature weights inside the
/// coefficients. For trial u and test w it is one of
///
///     symmetric      (∇w + s w) · G (∇u + s u)
///     conservative   ∇w · (G ∇u + s u) + damping · (top Legendre mode of w) (that of u)
///
/// where the last term is summed over the lines of the cell.
class CellOperator {
public:
  struct Shape {
    bool is_symmetric;
    bool is_orthogonal; ///< G is diagonal.
  };

  CellOperator(std::shared_ptr<const Space> space, std::shared_ptr<const BatchLayout> layout,
               Shape shape);

  double &metric(std::size_t cell, unsigned local, unsigned row, unsigned column) {
    return data[index(cell, local, metric_component(row, column))];
  }
  double &drift(std::size_t cell, unsigned local, unsigned axis) {
    return data[index(cell, local, axis)];
  }
  void set_damping(std::size_t cell, unsigned axis, unsigned line, double value);
  /// Makes the trial function `factor` times the unknown at each point.
  void scale_trial_function(std::span<const double> factors);

  /// The form's value for each test function of each cell, by slot.
  void apply(const double *nodal_values, double *slots) const;
  /// Adds the same to a matrix with a column for each trial function.
  void add_cell_matrix(std::size_t cell, std::span<double> matrix) const;

  const Shape shape;

private:
  std::shared_ptr<const Space> space;
  std::shared_ptr<const BatchLayout> layout;
  unsigned n_components;
  LineMatrix transposed_derivative;
  std::vector<double> data;        ///< By batch, point, component and lane.
  std::vector<double> damping;     ///< By batch, axis, line and lane.
  std::vector<double> trial_scale; ///< By slot, or empty.

  unsigned metric_component(unsigned row, unsigned column) const {
    return space->dim + (row == column ? row : space->dim + row + column - 1);
  }
  std::size_t index(std::size_t cell, unsigned local, unsigned component) const {
    constexpr unsigned lanes = BatchLayout::lanes;
    return ((cell / lanes * space->n_local + local) * n_components + component) * lanes +
           cell % lanes;
  }
  std::size_t damping_index(std::size_t cell, unsigned axis, unsigned line) const;
  void apply_batch(std::size_t batch, const double *nodal_values, double *result) const;
  void damp_batch(std::size_t batch, const double *values, double *result) const;
  void add_point_terms(std::size_t cell, unsigned local, std::span<double> matrix) const;
};

} // namespace rhoflow::conforming
