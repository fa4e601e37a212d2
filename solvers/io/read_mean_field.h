#pragma once

#include "solvers/io/notes.h"
#include "solvers/io/parameter_file.h"
#include "solvers/problem/mean_field.h"

namespace rhoflow {

MeanFieldProblem read_mean_field(const ParameterFile &file, Notes *notes = nullptr);

} // namespace rhoflow
