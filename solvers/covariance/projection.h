#pragma once

#include "solvers/liouville/dg_space.h"

namespace rhoflow {

/// A function chi on a DG space, with what the space cannot hold of it. All are nodal values.
struct Projection {
  Vector values; ///< P chi, the projection in L2.
  /// P(chi^2) - (P chi)^2, whose mean under a density is the variance that P chi lacks. Empty if
  /// the nodes resolve chi.
  Vector unresolved = {};
  /// A bound on the square of whatever the quadrature may have missed. Empty if nothing.
  Vector doubts = {};
};

Box box_of(const PhaseMesh &mesh);

/// Integrates over cells that are halved until the variance of chi under `density` is good to the
/// share `accuracy`, or there are `max_pieces` more. Bounds show what lies between the points.
Projection project(const DgSpace &space, const Formula &formula, const Vector &density,
                   double accuracy, double max_pieces);

} // namespace rhoflow
