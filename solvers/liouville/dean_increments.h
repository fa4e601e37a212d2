#pragma once

#include "solvers/liouville/survey.h"
#include "solvers/particles/shared_noise.h"

namespace rhoflow {

/// The share of the tolerance that merging steps may take.
inline constexpr double merged_steps_share = 0.2;

/// Paths at one output time, with given increments and with four times as many. Quantities are
/// rows.
struct IncrementTrial {
  Matrix own;
  Matrix finer;

  /// The root mean square of the error that the length of the increments causes in a path.
  Vector path_error() const;
  /// A bound on the error that it causes in the mean and in the spread over all paths.
  Vector bias() const;
};

/// One for each output time that all the paths reach, with the quantities of `model`.
std::vector<IncrementTrial> try_increments(const Survey &survey, const MeanFieldModel &model,
                                           const SharedNoise &noise, bool splits_steps,
                                           std::size_t n_paths = 4);

/// Increments that merge steps only as far as keeps the error within `merged_steps_share`.
SharedNoise increments_for_tolerance(const Survey &survey);

} // namespace rhoflow
