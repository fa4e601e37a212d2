#pragma once

#include "solvers/studies/study.h"

namespace rhoflow {

std::unique_ptr<Study> read_sampling_study(const ParameterFile &file);

} // namespace rhoflow
