#pragma once

#include "solvers/studies/study.h"

namespace rhoflow {

std::unique_ptr<Study> read_fokker_planck_study(const ParameterFile &file);

} // namespace rhoflow
