#pragma once

#include "solvers/studies/findings.h"
#include "solvers/studies/recorder.h"

namespace rhoflow {

struct RunOutcome : Outcome {
  std::vector<Comparison> rows;
};

/// Solves, cross-checks and writes the output folder. `screen` gets the notes and the progress.
/// If this throws, nothing is left written.
RunOutcome run(const ParameterFile &file, const RunOptions &options, Observer &screen);

} // namespace rhoflow
