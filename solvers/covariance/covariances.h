#pragma once

#include "solvers/covariance/backward_solve.h"

namespace rhoflow {

/// The covariances of the observed functions at one time.
struct Covariances {
  Matrix start; ///< n Cov from the random start and the units' own noise, integrated on the mesh.
  Matrix sgd;   ///< Cov / theta from the batches.
  /// What the mesh has damped out of `start`. Zero unless the pullback kept its balance.
  Matrix damped;
  ObservedMoments moments;

  template <class Archive>
  void serialize(Archive &archive) {
    archive(start, sgd, damped, moments);
  }
};

/// For each source that is wanted, whether it is SGD.
inline std::vector<bool> sources_of(const Fluctuations &fluctuations) {
  std::vector<bool> of_sgd;
  if (fluctuations.from_start)
    of_sgd.push_back(false);
  if (fluctuations.from_sgd)
    of_sgd.push_back(true);
  return of_sgd;
}

/// One for each leg.
std::vector<Covariances> covariances_on_mesh(const LinearizedRun &run, const Pullback &pullback);

struct SampledCovariance {
  Matrix start;
  /// For each average, an error that follows from how few of the points make up its variance.
  Vector sampling_errors;

  template <class Archive>
  void serialize(Archive &archive) {
    archive(start, sampling_errors);
  }
};

/// `start` again, but with the test functions integrated along the characteristics of `n_points`
/// quasi-random points. A mesh smears their jumps at the watersheds; the points do not. The list
/// ends early if the flow is undefined.
std::vector<SampledCovariance> covariances_along_paths(const LinearizedRun &run,
                                                       const Observed &observed,
                                                       const Pullback &pullback, Index n_points);

/// Along a path, psi(0) = chi(z(t)) + the integral of response . c g(y). This takes the tracers
/// through a leg, and adds that integral for the combinations `shares` of its block. Returns false
/// if the flow is undefined.
bool integrate_responses(const BackwardLeg &leg, const Matrix &shares, const PointField &field,
                         Tracers &tracers, Matrix &integrals, const Team &team);

/// Integrates MF (42) itself, on the product of the space with itself.
std::vector<Covariances> covariances_directly(LinearizedRun &run, const MeshFunctions &functions,
                                              std::span<const double> times);

} // namespace rhoflow
