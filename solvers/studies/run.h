#pragma once

#include "solvers/studies/findings.h"
#include "solvers/studies/recorder.h"

namespace rhoflow {

/// Solves, cross-checks and writes the output folder. `screen` gets the notes and the progress.
/// If this throws, only checkpoints are left written.
Outcome run(const ParameterFile &file, const RunOptions &options, Observer &screen);

} // namespace rhoflow
