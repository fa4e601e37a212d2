#pragma once

#include "solvers/liouville/dg_linearization.h"
#include "solvers/liouville/trajectory.h"

#include <map>

namespace rhoflow {

/// The densities of a finished DG solve, at any step, in bounded memory. Steps that are not kept
/// are computed again from the last checkpoint before them. That is cheap if they are asked for in
/// falling order, or in rising order.
class Replay {
public:
  /// Keeps at most `n_slots` densities, which should be 16 or more.
  Replay(const DgOperator &advection, const History &history, Vector start, std::size_t n_slots);

  DgLinearization at_step(std::size_t step);
  /// Interpolates between the steps from `first` to `last`.
  DgLinearization at_time(double time, std::size_t first, std::size_t last);

  std::size_t n_kept() const { return kept.size(); }

  const DgOperator &advection;
  const History &history;

private:
  const Vector &density(std::size_t step);

  std::size_t n_slots;
  std::map<std::size_t, Vector> kept;
};

} // namespace rhoflow
