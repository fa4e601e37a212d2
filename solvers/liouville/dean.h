#pragma once

#include "solvers/liouville/picture_grid.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// Adds the mean and the spread over the problem's replicas to the results of its first path of
/// Dean's equation.
void add_replicas(const Survey &survey, Results &results, Observer &observer);

/// The density of that first path at the frame times, as far as it gets.
std::vector<Vector> dean_pictures(const Survey &survey, const PointField &field,
                                  const std::vector<PictureGrid> &grids, Observer &observer);

} // namespace rhoflow
