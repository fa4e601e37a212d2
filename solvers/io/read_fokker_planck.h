#pragma once

#include "solvers/io/notes.h"
#include "solvers/io/parameter_file.h"
#include "solvers/problem/fokker_planck.h"

namespace rhoflow {

FokkerPlanckProblem read_fokker_planck(const ParameterFile &file, Notes *notes = nullptr);

} // namespace rhoflow
