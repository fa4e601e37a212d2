#pragma once

#include "solvers/liouville/ladder.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// Sends the density and the velocity at each frame time to the observer, as the series
/// "solution". Returns the signed density MF (14) as a table.
Table draw_frames(const Survey &survey, const Ladder &ladder, Observer &observer);

/// The loss over time, the output beside the target, and the leading eigenvalues of MF (19).
std::vector<Table> training_tables(const MeanFieldModel &model, const Trajectory &trajectory);

/// Plots of those tables, where they have one variable besides the time.
std::vector<Plot> training_plots(const MeanFieldProblem &problem, const std::vector<Table> &tables);

} // namespace rhoflow
