#pragma once

#include "solvers/problem/mean_field.h"

namespace rhoflow::testing {

/// The problem of parameters/NAME.prm, with these "Section/Key=value" assignments.
MeanFieldProblem mean_field_problem(const std::string &name,
                                    const std::vector<std::string> &assignments = {});

} // namespace rhoflow::testing
