#pragma once

#include "solvers/sampling/landscape.h"

#include <functional>

namespace rhoflow {

/// Whether each of some points lies in a region, given also the energies at them.
using RegionTest = std::function<std::vector<bool>(const Columns &, const std::vector<double> &)>;

/// The logarithm of the integral of exp(-energy) over the region that `samples` were drawn from, by
/// Bennett's acceptance ratio against a normal law that is fitted to them. It is a point if the two
/// overlap, and otherwise spans the gap between them. A null test stands for the whole domain.
Interval log_mass(const Marginal &law, const Slope &slope, const Columns &samples,
                  const RegionTest &is_inside = nullptr);

} // namespace rhoflow
