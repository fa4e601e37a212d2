#pragma once

#include "solvers/studies/study.h"

namespace rhoflow {

std::unique_ptr<Study> read_mean_field_study(const ParameterFile &file);

} // namespace rhoflow
