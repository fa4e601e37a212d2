#pragma once

#include "solvers/io/report.h"
#include "solvers/io/result_tables.h"

namespace rhoflow {

/// A run is trusted if the tolerance is met and the particles do not disagree.
Verdict judge(const std::vector<Comparison> &rows, const std::optional<std::string> &shortfall);

} // namespace rhoflow
