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

  void step(double length);

  std::span<const double> density() const { return as_span(current); }
  const Vector &residual() const { return current_residual; }

  template <class Archive>
  void serialize(Archive &archive) {
    archive(current, current_residual);
  }

private:
  const DgOperator &advection;
  Vector current;
  Vector next;
  Vector total;
  Vector current_residual;
};

} // namespace rhoflow
