#pragma once

#include "solvers/liouville/dg_diffusion.h"
#include "solvers/liouville/dg_kernel.h"
#include "solvers/liouville/modes.h"

namespace rhoflow {

/// The right-hand side of MF (11) on a DG space, with the field U = r . g tabulated mode by mode.
class DgOperator {
public:
  DgOperator(const DgSpace &space, const Modes &modes, const TrainingNoise &noise = {});

  Vector residual(std::span<const double> density) const;
  /// Does the stage in the field of `residual`, and returns the residual of `stage.next`.
  Vector apply(const Vector &residual, DgStage stage) const;
  /// The flow of weight decay and temperature over half this length, for `lawson_step`.
  std::function<void(Vector &)> half_step(double length, bool adjoint) const;
  /// The longest stable step of the five-stage Runge-Kutta method, for advection in this field.
  double stable_step(const Vector &residual) const;

  const DgSpace &space;
  const Modes &modes;
  FieldLayout layout;
  std::optional<DgDiffusion> diffusion;
  Matrix field_table;  ///< (mode, [column][place in the layout]), so that field = table^T r.
  Matrix moment_table; ///< (mode, y node): g times the node's weight.
};

} // namespace rhoflow
