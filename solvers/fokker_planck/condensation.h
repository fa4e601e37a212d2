#pragma once

#include "solvers/fokker_planck/space.h"

namespace rhoflow::conforming {

/// The order in which a direct solver eliminates nodes: the inside of each cell first, then the
/// faces between ever larger groups of cells. Spectral elements make every block dense.
class Dissection {
public:
  /// The `kept` nodes are never eliminated: they remain in the last front.
  explicit Dissection(const Space &space, std::span<const unsigned> kept = {});

  struct Front {
    std::vector<unsigned> nodes; ///< The eliminated ones first.
    unsigned n_eliminated = 0;
    std::vector<unsigned> children; ///< None for a single cell.
    std::size_t cell = 0;
    /// For each child's remaining nodes, or for the cell's points: the place in `nodes`.
    std::array<std::vector<unsigned>, 2> places;
    std::size_t offset = 0; ///< Into a vector with a value for each node of each front.
    double n_entries = 0;   ///< In the unsymmetric factors of this front and all below it.

    unsigned n_remaining() const { return nodes.size() - n_eliminated; }
  };

  std::vector<Front> fronts; ///< Children come before their parent.
  /// For an unsymmetric factorisation, on the rank that has the most.
  double n_operations = 0;
  double n_entries = 0;
  double n_fronts = 0;
};

/// The factors of a sum of cell matrices and a diagonal.
class Condensation {
public:
  /// Fills a zeroed matrix, by columns, that couples the points of a cell.
  using CellMatrix = std::function<void(std::size_t cell, std::span<double> matrix)>;

  Condensation(const Dissection &dissection, const CellMatrix &cell_matrix,
               std::span<const double> diagonal, bool is_positive_definite);

  /// What each column of a matrix adds up to, known better than from its entries.
  struct ColumnSums {
    std::span<const double> values;
    bool solves_transpose = false;
  };
  /// Takes each pivot from its column's sum, as Grassmann, Taksar and Heyman do. Then round-off
  /// makes and destroys no mass, and rates keep their digits however small they are.
  Condensation(const Dissection &dissection, const CellMatrix &cell_matrix, ColumnSums sums);

  /// Overwrites a right-hand side, with a value for each node, by the solution.
  void solve(std::span<double> values) const;

  /// The halves of `solve`, for a dissection that keeps nodes. The first returns work space that
  /// ends with what the others add to their right-hand side; the second needs their values.
  std::vector<double> condense(std::span<const double> values) const;
  void expand(std::span<double> values, std::span<double> work) const;
  /// If nodes are kept: the last front's matrix, which ends with their Schur complement, less
  /// their part of the diagonal.
  std::vector<double> last_front;

private:
  /// Of a front [A B; C D]: A's triangular factors, then C U⁻¹ under them, and L⁻¹ B.
  struct Factors {
    std::vector<double> left;
    std::vector<double> upper_right;
    std::vector<int> pivots;
  };

  const Dissection &dissection;
  bool is_cholesky;
  std::vector<Factors> factors;

  /// A front's matrix and, if the pivots come from them, its column sums.
  struct Block {
    std::vector<double> matrix;
    std::vector<double> sums;
  };

  /// `own` is each node's addition to the diagonal, or else its column sum.
  Block factor(unsigned index, const CellMatrix &cell_matrix, std::span<const double> own,
               bool has_sums);
  void eliminate(unsigned index, Block &block);
  void transpose(unsigned index);
  void forward(unsigned index, std::span<const double> values, std::span<double> work) const;
  void backward(unsigned index, std::span<double> values, std::span<double> work) const;
};

} // namespace rhoflow::conforming
