#pragma once

#include "solvers/covariance/backward_solve.h"
#include "solvers/liouville/picture_grid.h"

namespace rhoflow {

/// omega applied to combinations of the observed functions at the end of one leg. Each is the
/// change eta of the density that goes with a fluctuation of that combination.
class OmegaFields {
public:
  /// Solves the linearised equation forwards. `pullback` must have kept everything.
  OmegaFields(LinearizedRun &run, const Observed &observed, const Pullback &pullback,
              std::size_t leg, Matrix combinations, bool of_sgd);

  /// Nodal values, with a column for each combination.
  Matrix on_mesh() const;
  /// The mesh's fields on a grid. They ring unless the mesh resolves the density.
  Matrix sampled(const PictureGrid &grid) const;
  /// The same from points that follow the characteristics, for training without a temperature.
  /// None if the flow is undefined.
  std::optional<Matrix> deposited(const PictureGrid &grid, Index n_points) const;

private:
  LinearizedRun &run;
  const Observed &observed;
  const Pullback &pullback;
  std::size_t leg;
  Matrix combinations;
  bool of_sgd;

  /// Many probes are combinations of a few functions, and only those are solved for. These give
  /// them in terms of each leg's block, and the combinations in terms of them.
  std::vector<Matrix> shares;
  Matrix expansion;
  Vector density;
  Matrix remainders;           ///< eta - rho psi for the start, and eta for SGD.
  std::vector<History> pushes; ///< The change of the residual that goes with each.

  void solve_forwards();
};

} // namespace rhoflow
