#pragma once

#include "solvers/io/parameter_file.h"
#include "solvers/problem/fokker_planck.h"

namespace rhoflow {

FokkerPlanckProblem read_fokker_planck(const ParameterFile &file);

} // namespace rhoflow
