#pragma once

#include "solvers/covariance/backward_solve.h"

namespace rhoflow {

/// The covariances of the observed functions at one time.
struct Covariances {
  Matrix start; ///< n Cov from the random start and the units' own noise, integrated on the mesh.
  Matrix sgd;   ///< Cov / theta from the batches.

  template <class Archive>
  void serialize(Archive &archive) {
    archive(start, sgd);
  }
};

/// One for each leg.
std::vector<Covariances> covariances_on_mesh(const LinearizedRun &run, const Pullback &pullback);

/// `start` again, but with the test functions integrated along the characteristics of `n_points`
/// quasi-random points. A mesh smears their jumps at the watersheds; the points do not. The list
/// ends early if the flow is undefined.
std::vector<Matrix> covariances_along_paths(const LinearizedRun &run, const Observed &observed,
                                            const Pullback &pullback, Index n_points);

/// Integrates MF (42) itself, on the product of the space with itself.
std::vector<Covariances> covariances_directly(LinearizedRun &run, const Observed &observed,
                                              std::span<const double> times);

/// The second moments of the columns under these weights, centred unless the width is random.
Matrix start_covariance(const Fluctuations &fluctuations, Matrix values, const Vector &weights,
                        const Team &team);

} // namespace rhoflow
