#include "solvers/covariance/level_findings.h"

namespace rhoflow {

void VariancesAtTime::add(const MeanFieldModel &model, const VarianceKinds &kinds,
                          const LevelFindings &found, std::size_t k, bool is_resolved,
                          const Vector &floor) {
  const Covariances &level = found.on_mesh[k];
  const ObservedMoments &moments = level.moments;
  const auto &rough = found.rough_averages;
  const bool has_balance = !model.problem.fluctuations.is_direct;

  // A rough average keeps its variance in what the mesh cannot hold, or soon damps.
  Matrix from_start = level.start;
  Vector doubts = kinds.largest_on_diagonal(moments.doubts);
  for (const Index row : rough) {
    from_start(row, row) += level.damped(row, row) + moments.unresolved[row];
    doubts[row] += has_balance ? 0 : std::abs(moments.unresolved[row]);
  }

  // The slowness of what is linear in the test functions, and of their smeared squares.
  const double erratic = model.unit.is_smooth ? 1.25 : 2.5;
  const double linear = std::max(is_resolved ? 1 : erratic, rough.empty() ? 1 : 1.5);
  const double smeared = 4;
  const bool is_smeared = !is_resolved || (!rough.empty() && !has_balance);
  on_mesh.add(kinds, from_start, is_smeared ? smeared : linear, floor, doubts);
  // What was not seen counts for the same share of either variance.
  const Vector unseen = kinds.largest_on_diagonal(moments.doubts.cwiseQuotient(
      (moments.variances + moments.unresolved).cwiseAbs().cwiseMax(1e-250)));
  sgd.add(kinds, level.sgd, linear, floor + unseen, Vector::Zero(kinds.size()));

  if (k < found.along_paths.size()) {
    const auto &[sampled, sampling_errors] = found.along_paths[k];
    // Points that miss a spike agree with each other, but not with the mesh.
    Vector misses = Vector::Zero(kinds.size());
    for (const Index row : rough) {
      const double distance = std::abs(sampled(row, row) - from_start(row, row));
      misses[row] = std::max(sampling_errors[row], distance - on_mesh.error[row] + doubts[row]);
    }
    along_paths.add(kinds, sampled, erratic, floor, misses);
  }
  start = on_mesh;
  start.improve_by(kinds, along_paths);
}

} // namespace rhoflow
