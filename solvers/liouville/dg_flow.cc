#include "solvers/liouville/dg_flow.h"

#include <deal.II/base/time_stepping.h>
#include <deal.II/lac/la_parallel_vector.h>

namespace rhoflow {

struct DgFlow::Storage {
  using Values = dealii::LinearAlgebra::distributed::Vector<double>;

  explicit Storage(Index size) : current(size), next(size), total(size) {
    std::vector<double> stage_times;
    dealii::TimeStepping::LowStorageRungeKutta<Values>(
        dealii::TimeStepping::LOW_STORAGE_RK_STAGE5_ORDER4)
        .get_coefficients(next_shares, total_shares, stage_times);
  }

  Values current;
  Values next;
  Values total;
  std::vector<double> next_shares;
  std::vector<double> total_shares;
};

DgFlow::DgFlow(const DgOperator &advection, std::span<const double> density)
    : advection(advection), storage(std::make_unique<Storage>(density.size())),
      current_residual(advection.residual(density)) {
  std::ranges::copy(density, storage->current.begin());
}

DgFlow::~DgFlow() = default;

void DgFlow::step(double length) {
  auto &[current, next, total, next_shares, total_shares] = *storage;
  if (advection.diffusion) {
    Vector state = as_vector(density());
    const auto rate = [&](int, const Vector &at) {
      Vector result = Vector::Zero(at.size());
      advection.apply(advection.residual(as_span(at)),
                      {at.data(), result.data(), result.data(), 1});
      return result;
    };
    lawson_step(state, length, rate, advection.half_step(length, false));
    std::ranges::copy(state, current.begin());
    current_residual = advection.residual(density());
    return;
  }
  for (unsigned i = 0; i < n_stages; ++i) {
    const bool is_last = i + 1 == n_stages;
    current_residual = advection.apply(
        current_residual, {current.begin(), (i == 0 ? current : total).begin(), next.begin(),
                           length * (is_last ? total_shares : next_shares)[i],
                           is_last ? nullptr : total.begin(), length * total_shares[i]});
    current.swap(next);
  }
}

std::span<const double> DgFlow::density() const {
  return {storage->current.begin(), storage->current.end()};
}

} // namespace rhoflow
