#pragma once

// The inner loops of the Fokker-Planck operator. A batch has a cell in each lane of a register,
// and its arrays hold `batch_lanes` numbers for each point.

#include "solvers/fokker_planck/basis.h"

#include <array>

namespace rhoflow::conforming {

inline constexpr unsigned batch_lanes = 4;

/// A matrix that changes sign when its rows and columns are both reversed, as a derivative on
/// symmetric nodes does. It swaps even and odd parts, which halves the work of applying it.
struct FoldedMatrix {
  explicit FoldedMatrix(const LineMatrix &matrix);

  static constexpr unsigned max_half = max_degree / 2 + 3;
  /// The middle node of an odd number counts as the last even part.
  std::array<std::array<double, max_half>, max_half> of_even{};
  std::array<std::array<double, max_half>, max_half> of_odd{};
};

/// Which terms a weak form has, and so how they are stored.
struct FormShape {
  bool is_symmetric;
  /// The metric is diagonal. Then each axis has its own coefficients, in the order of its lines.
  bool is_orthogonal;
  /// The metric is a constant of the cell times the reference weight, and is stored once.
  bool is_uniform;
};

struct BatchKernel {
  BatchKernel(const LobattoBasis &basis, unsigned dim);

  /// Writes the derivatives along each reference axis, one after another.
  void differentiate(const double *values, double *slopes) const;

  struct Terms {
    const double *drift;
    const double *metric;
    const double *values;
    double *slopes; ///< Work space.
    double *result;
  };
  void apply(FormShape shape, const Terms &terms) const;

  unsigned dim;
  unsigned n_nodes; ///< Along one axis.
  unsigned n_local;
  FoldedMatrix derivative;
  FoldedMatrix transposed_derivative;
  std::vector<double> reference_weights;
};

} // namespace rhoflow::conforming
