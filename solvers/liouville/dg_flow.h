#pragma once

#include "solvers/liouville/dg_operator.h"

#include <memory>

namespace rhoflow {

/// A DG density that evolves by MF (11), under a five-stage Runge-Kutta method of order four.
/// With weight decay or a temperature, the method is `lawson_step`.
class DgFlow {
public:
  static constexpr unsigned n_stages = 5;

  DgFlow(const DgOperator &advection, std::span<const double> density);
  DgFlow(const DgFlow &) = delete;
  DgFlow &operator=(const DgFlow &) = delete;
  ~DgFlow();

  void step(double length);

  std::span<const double> density() const;
  const Vector &residual() const { return current_residual; }

private:
  struct Storage;

  const DgOperator &advection;
  std::unique_ptr<Storage> storage;
  Vector current_residual;
};

} // namespace rhoflow
