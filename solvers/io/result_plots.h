#pragma once

#include "solvers/io/result_tables.h"

namespace rhoflow {

/// The rows of each quantity, in the order in which the quantities first appear.
std::vector<std::vector<Comparison>> by_quantity(const std::vector<Comparison> &rows);

/// Adds the solver's values against `x` as a line, and the particles' as points with error bars.
void add_comparisons(Plot &plot, const std::string &label, const std::vector<double> &x,
                     const std::vector<Comparison> &rows);

/// Each quantity over time, and how far the particles lie from the solver.
std::vector<Plot> result_plots(const std::vector<Comparison> &rows);

} // namespace rhoflow
