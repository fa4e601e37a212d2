#pragma once

#include "solvers/fokker_planck/batch_kernel.h"
#include "solvers/fokker_planck/space.h"

#include <boost/align/aligned_allocator.hpp>
#include <memory>

namespace rhoflow::conforming {

using AlignedValues = std::vector<double, boost::alignment::aligned_allocator<double, 64>>;

/// Cells in batches, one to each lane of a vector register, and where their results belong.
struct BatchLayout {
  static constexpr unsigned lanes = batch_lanes;

  explicit BatchLayout(const Space &space);

  std::size_t slot(std::size_t cell, unsigned local) const {
    return (cell / lanes * n_local + local) * lanes + cell % lanes;
  }
  std::size_t n_slots() const { return node_in_slot.size(); }
  /// The sum of a node's slots.
  double gather(const double *slots, std::size_t node) const;
  /// The same for a run of nodes.
  void gather(const double *slots, std::size_t first_node, std::span<double> sums) const;
  /// Adds in what other ranks have for the shared nodes. `scratch` has room for each node.
  void assemble(const Space &space, double *slots, double *scratch) const;

  unsigned n_local;
  std::vector<unsigned> node_in_slot;

private:
  std::vector<unsigned> first_slot;
  std::vector<std::pair<unsigned, unsigned>> other_slots; ///< (node, slot), sorted.
  std::vector<std::pair<unsigned, unsigned>> other_shared_slots;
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
  CellOperator(std::shared_ptr<const Space> space, std::shared_ptr<const BatchLayout> layout,
               FormShape shape);

  /// If the shape is uniform, the metric is stored for point 0 only, without its reference weight.
  double &metric(std::size_t cell, unsigned local, unsigned row, unsigned column) {
    return metrics[metric_index(cell, local, row, column)];
  }
  double &drift(std::size_t cell, unsigned local, unsigned axis) {
    return drifts[index(cell, local, axis, space->dim)];
  }
  void set_damping(std::size_t cell, unsigned axis, unsigned line, double value);
  /// Makes the trial function `factor` times the unknown at each point.
  void scale_trial_function(std::span<const double> factors);

  /// The form's value for each test function of each cell, by slot.
  void apply(const double *nodal_values, double *slots) const;
  /// Adds the same to a matrix with a column for each trial function.
  void add_cell_matrix(std::size_t cell, std::span<double> matrix) const;

  const FormShape shape;
  const BatchKernel kernel;

private:
  std::shared_ptr<const Space> space;
  std::shared_ptr<const BatchLayout> layout;
  unsigned n_metric_entries;
  std::vector<unsigned> places; ///< Of each point, axis by axis, in the order of that axis' lines.
  AlignedValues drifts;
  AlignedValues metrics;
  std::vector<double> damping;     ///< By batch, axis, line and lane.
  std::vector<double> trial_scale; ///< By slot, or empty.

  std::size_t index(std::size_t cell, unsigned local, unsigned entry, unsigned n_entries) const {
    const std::size_t in_batch =
        shape.is_orthogonal ? places[entry * kernel.n_local + local] : local * n_entries + entry;
    return (cell / batch_lanes * kernel.n_local * n_entries + in_batch) * batch_lanes +
           cell % batch_lanes;
  }
  std::size_t metric_index(std::size_t cell, unsigned local, unsigned row, unsigned column) const {
    const unsigned entry = row == column ? row : space->dim + row + column - 1;
    return shape.is_uniform
               ? (cell / batch_lanes * n_metric_entries + entry) * batch_lanes + cell % batch_lanes
               : index(cell, local, entry, n_metric_entries);
  }
  double metric_at(std::size_t cell, unsigned local, unsigned row, unsigned column) const {
    return metrics[metric_index(cell, local, row, column)] *
           (shape.is_uniform ? kernel.reference_weights[local] : 1);
  }
  std::size_t damping_index(std::size_t cell, unsigned axis, unsigned line) const;
  void apply_batch(std::size_t batch, const double *nodal_values, double *result) const;
  void damp_batch(std::size_t batch, const double *values, double *result) const;
  void add_line_terms(std::size_t cell, unsigned axis, unsigned line_index,
                      std::span<double> matrix) const;
  void add_cross_terms(std::size_t cell, unsigned local, std::span<double> matrix) const;
};

} // namespace rhoflow::conforming
