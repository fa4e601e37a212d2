#pragma once

#include "solvers/io/report.h"
#include "solvers/io/result_tables.h"

namespace rhoflow {

/// A run is trusted if it has results and no shortfall, if all errors are finite and within the
/// tolerance, and if the particles do not disagree. The line says how many results they checked.
Verdict judge(const std::vector<Comparison> &rows, const std::optional<std::string> &shortfall,
              bool has_cross_check = false);

} // namespace rhoflow
