#pragma once

#include "solvers/covariance/covariances.h"
#include "solvers/covariance/variance_sequence.h"

namespace rhoflow {

/// What one level finds at its output times.
struct LevelFindings {
  std::vector<Covariances> on_mesh;
  std::vector<SampledCovariance> along_paths = {};
  std::vector<Index> rough_averages = {}; ///< Those that the nodes do not resolve.

  template <class Archive>
  void serialize(Archive &archive) {
    archive(on_mesh, along_paths, rough_averages);
  }
};

/// The estimates at one output time, as the levels pass.
class VariancesAtTime {
public:
  /// Adds a level's `k`th findings. `floor` is the least relative error of each kind.
  void add(const MeanFieldModel &model, const VarianceKinds &kinds, const LevelFindings &found,
           std::size_t k, bool is_resolved, const Vector &floor);

  const VarianceEstimate &best(bool of_sgd) const { return of_sgd ? sgd : start; }

private:
  VarianceSequence on_mesh;
  VarianceSequence along_paths;
  VarianceSequence sgd;
  VarianceEstimate start; ///< The better of the first two, kind by kind.
};

} // namespace rhoflow
