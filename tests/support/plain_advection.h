#pragma once

#include "solvers/liouville/dg_operator.h"

#include <memory>

namespace rhoflow::testing {

/// MF (11) as deal.II's MatrixFree has it: the yardstick for the tuned kernel's values and speed.
/// Vectors are passed in the layout of `DgSpace`.
class PlainAdvection {
public:
  virtual ~PlainAdvection() = default;

  virtual void set_density(std::span<const double> density) = 0;
  /// One stage of a low-storage Runge-Kutta method: the field from the residual, then
  /// next = total + step * rate, total += step * rate, and the residual of `next`.
  virtual Vector stage(const Vector &residual, double step) = 0;
  /// The `next` of the last stage.
  virtual std::vector<double> density() const = 0;
};

/// For degree 4 in two variables the degree is fixed at compile time, where deal.II is fastest.
std::unique_ptr<PlainAdvection> plain_advection(const DgSpace &space, const Modes &modes);

} // namespace rhoflow::testing
