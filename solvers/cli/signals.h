#pragma once

#include "solvers/numerics/team.h"

namespace rhoflow {

/// From now on, SIGINT and SIGTERM write checkpoints and end the program with `status`. A second
/// signal ends it at once.
void stop_gracefully_on_signals(const Team &team, int status);

} // namespace rhoflow
