#pragma once

#include "solvers/fokker_planck/solver.h"
#include "solvers/io/report.h"

namespace rhoflow {

Description describe_fokker_planck(const FokkerPlanckProblem &problem,
                                   const FokkerPlanckSurvey &survey);

} // namespace rhoflow
