#pragma once

#include "solvers/numerics/team.h"

namespace rhoflow {

/// While this lives, an interrupt, a hang-up, a closed pipe or a request to end writes checkpoints
/// and ends the program with `status`. So does a time limit that no solver has noticed for long.
class GracefulStop {
public:
  GracefulStop(const Team &team, int status, double time_limit);
  GracefulStop(const GracefulStop &) = delete;
  GracefulStop &operator=(const GracefulStop &) = delete;
  /// Does not return if a stop has begun.
  ~GracefulStop();
};

} // namespace rhoflow
