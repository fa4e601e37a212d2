#pragma once

#include "solvers/io/notes.h"
#include "solvers/io/parameter_file.h"
#include "solvers/problem/sampling.h"

namespace rhoflow {

/// Reads the data files too, and chooses the number and length of the chains if they are left open.
SamplingProblem read_sampling(const ParameterFile &file, Notes *notes = nullptr);

} // namespace rhoflow
