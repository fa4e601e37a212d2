#pragma once

#include "solvers/particles/path_tally.h"
#include "solvers/particles/pilot.h"
#include "solvers/problem/observer.h"

#include <functional>

namespace rhoflow {

/// A stage, and what is measured in it.
struct Leg {
  Stage stage;
  std::optional<double> output_time = {}; ///< The tally for this time is completed at its end.
  double share_of_average = 0; ///< Its part in the last tally, if that is a time average.
};

/// Many independent paths along a pilot's stages.
struct PathRun {
  /// Draws the starting points of some paths, for each level.
  using Start = std::function<std::array<Columns, 2>(const RandomStream &, std::size_t)>;

  /// The fine level takes this many steps for each of the coarse level's, with the same noise. The
  /// difference between the levels then bounds the fine one's bias for any order from 1/2 up.
  static constexpr std::size_t level_ratio = 4;

  Start start;
  std::vector<Leg> legs;
  std::size_t refinement = 1; ///< Coarse steps for each of the pilot's.
  std::size_t paths_per_batch = 1;
  RandomStream random = {};

  /// Returns the estimates at each output time, and gives `observer` a frame for each.
  std::vector<Estimate> follow(const PathMeasures &measures, Observer &observer) const;
};

} // namespace rhoflow
