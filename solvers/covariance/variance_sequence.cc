#include "solvers/covariance/variance_sequence.h"

namespace rhoflow {

Vector VarianceKinds::largest(const Matrix &matrix) const {
  Vector sizes = largest_on_diagonal(matrix.diagonal());
  if (n_probes > 0)
    sizes[n_averages] =
        matrix.bottomRightCorner(n_probes, n_probes).cwiseAbs().maxCoeff<Eigen::PropagateNaN>();
  return sizes;
}

Vector VarianceKinds::largest_on_diagonal(const Vector &diagonal) const {
  Vector sizes(size());
  sizes << diagonal.head(n_averages).cwiseAbs(),
      n_probes > 0 ? diagonal.tail(n_probes).cwiseAbs().maxCoeff() : 0;
  return sizes;
}

void VarianceEstimate::improve_by(const VarianceKinds &kinds, const VarianceEstimate &other) {
  for (Index k = 0; k < kinds.size() && other.is_known(); ++k)
    if (other.error[k] < error[k]) {
      const Index n = k < kinds.n_averages ? 1 : kinds.n_probes;
      value.block(k, k, n, n) = other.value.block(k, k, n, n);
      error[k] = other.error[k];
    }
}

void VarianceSequence::add(const VarianceKinds &kinds, const Matrix &finer, double slowness,
                           const Vector &relative_floor, const Vector &unchanging) {
  const Vector before = change;
  change = is_known() ? kinds.largest(finer - value) : Vector::Constant(kinds.size(), infinity);
  error = before.size() > 0
              ? slowness * change.cwiseMax(std::min(0.5, 0.1 * std::pow(slowness, 4)) * before)
              : change;
  error += relative_floor.cwiseProduct(kinds.largest(finer)) + unchanging;
  value = finer;
}

} // namespace rhoflow
