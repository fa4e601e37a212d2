#pragma once

#include "solvers/fokker_planck/model.h"
#include "solvers/fokker_planck/space.h"

namespace rhoflow::conforming {

/// A box of a cell's reference coordinates.
using CellPart = std::array<Interval, 3>;

std::array<CellPart, 2> halves_of(const CellPart &part, unsigned axis);
std::array<std::vector<double>, 3> rule_on_part(const LobattoBasis &rule, const CellPart &part,
                                                unsigned dim);
/// Values on a part's lattice times the volume element, for an integral over the unit cube.
std::vector<double> times_volume(const Samples &samples, const MappedLattice &lattice,
                                 const CellPart &part);
/// Estimates, axis by axis, the error of the rule's integral of these values.
Vec quadrature_errors(const LobattoBasis &rule, std::span<const double> values, unsigned dim);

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
