#pragma once

#include "solvers/studies/recorder.h"

namespace rhoflow {

/// Solves at ever finer values of one parameter, and writes the errors with their observed orders.
/// It is trusted if every run gave results and the errors fall.
Outcome converge(const ParameterFile &file, const RunOptions &options, Observer &screen);

} // namespace rhoflow
