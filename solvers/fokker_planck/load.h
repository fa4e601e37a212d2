#pragma once

#include "solvers/fokker_planck/model.h"
#include "solvers/fokker_planck/space.h"

namespace rhoflow::conforming {

struct LoadSettings {
  /// The error allowed in the integral over any part of a cell.
  double negligible = 0;
  /// Parts no larger than this along each axis cannot hide a peak between their points.
  Vec feature_size{infinity, infinity, infinity};
  /// A smooth factor of the integrand, if it has one, that has no say in the subdivision.
  std::function<std::vector<double>(const Columns &points)> factor = {};
};

/// The integral of a formula times each shape function of each cell, by point. Cells are
/// subdivided as the formula needs, so the mesh does not have to resolve it.
std::vector<double> integrate_against_shapes(const Space &space, const Formula &formula,
                                             const Key &key, const LoadSettings &settings);

} // namespace rhoflow::conforming
