#include "solvers/liouville/dg_flow.h"

#include "solvers/numerics/element_tables.h"

namespace rhoflow {

DgFlow::DgFlow(const DgOperator &advection, std::span<const double> density)
    : advection(advection), current(as_vector(density)),
      current_residual(advection.residual(density)) {}

void DgFlow::step(double length) {
  if (advection.diffusion) {
    const auto rate = [&](int, const Vector &at) {
      Vector result = Vector::Zero(at.size());
      advection.apply(advection.residual(as_span(at)),
                      {at.data(), result.data(), result.data(), 1});
      return result;
    };
    lawson_step(current, length, rate, advection.half_step(length, false));
    current_residual = advection.residual(density());
    return;
  }
  const auto [next_shares, total_shares] = low_storage_method();
  next.resize(current.size());
  total.resize(current.size());
  for (unsigned i = 0; i < n_stages; ++i) {
    const bool is_last = i + 1 == n_stages;
    current_residual = advection.apply(
        current_residual, {current.data(), (i == 0 ? current : total).data(), next.data(),
                           length * (is_last ? total_shares : next_shares)[i],
                           is_last ? nullptr : total.data(), length * total_shares[i]});
    current.swap(next);
  }
}

} // namespace rhoflow
