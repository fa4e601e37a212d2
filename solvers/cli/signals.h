#pragma once

#include "solvers/numerics/team.h"

namespace rhoflow {

/// While this lives, SIGINT and SIGTERM write checkpoints and end the program with `status`. A
/// second signal ends it at once.
class GracefulStop {
public:
  GracefulStop(const Team &team, int status);
  GracefulStop(const GracefulStop &) = delete;
  GracefulStop &operator=(const GracefulStop &) = delete;
  ~GracefulStop();
};

} // namespace rhoflow
