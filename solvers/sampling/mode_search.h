#pragma once

#include "solvers/sampling/separation.h"

namespace rhoflow {

/// What chains have seen of a law.
struct Visited {
  const Columns &samples;
  double effective_size;
  /// For each average, its mean and error. One whose error is infinite is not looked at.
  std::vector<double> means, errors;
};

/// What they have not.
struct MissedMass {
  /// For each average, by how much the missed regions would move it.
  std::vector<double> shifts;
  /// Describes the heaviest region that matters, if there is one.
  std::optional<std::string> doubt;
};

/// Sets scouts down at the low points of each independent part of the law, and at high temperatures
/// among the samples. Where one of them stays away from the samples, that region is weighed.
MissedMass search_for_missed_mass(const Separation &separation, const Visited &visited,
                                  std::uint64_t seed);

} // namespace rhoflow
