#pragma once

#include "solvers/io/convergence_record.h"
#include "solvers/io/report.h"

namespace rhoflow {

/// A row for each quantity, time and level, at full precision.
std::string convergence_csv(const ConvergenceRecord &record);
/// Errors and orders, a few quantities to a table.
std::vector<ReportTable> convergence_tables(const ConvergenceRecord &record);
std::string convergence_latex(const std::vector<ReportTable> &tables);
/// The errors on logarithmic axes, with reference slopes.
std::vector<Plot> convergence_plots(const ConvergenceRecord &record);

} // namespace rhoflow
