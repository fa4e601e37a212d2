#pragma once

#include "solvers/liouville/dg_operator.h"

namespace rhoflow {

/// The DG advection linearised at one density, with its upwind directions held fixed:
///
///     L eta = -div(eta v) - div(rho v[d]),    d = the modes of the output of eta.
///
/// On one rank, any number of threads may use it, each on vectors of its own.
class DgLinearization {
public:
  DgLinearization(const DgOperator &advection, Vector density, const Vector &residual);

  /// L eta, with `forcing` added to d.
  Vector tangent(const Vector &perturbation, const Vector &forcing) const;
  /// The transpose of L in the inner product of L2. `response` becomes the derivative of
  /// (test, L eta) by d: in the notation of the manual, minus the modes of a(x).
  Vector adjoint(const Vector &test, Vector &response) const;

  const DgOperator &advection;
  Vector density;
  Vector residual;

private:
  Vector field;
};

/// The modes of the output of a signed density, as its residual has them beside the target.
Vector output_modes(const DgOperator &advection, const Vector &density);
/// The transpose of that: adds c g(y) . response to a test function.
void add_response(const DgOperator &advection, const Vector &response, Vector &test);

} // namespace rhoflow
