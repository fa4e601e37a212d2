#pragma once

#include "solvers/formula/simd.h"
#include "solvers/liouville/dg_space.h"
#include "solvers/problem/mean_field.h"

#include <memory>

namespace rhoflow {

/// The linear part of noisy training, div(lambda z rho) + sigma Laplace(rho), by upwind and
/// interior-penalty fluxes. It is a sum of operators along single axes, so its exponential is a
/// product of small dense matrices, and it puts no limit on the time step.
class DgDiffusion {
public:
  /// Among several ranks, the space must keep its rows whole.
  DgDiffusion(const DgSpace &space, const TrainingNoise &noise);

  /// The exact flow over some time.
  struct Propagator {
    double duration;
    std::vector<Matrix> along_axis;
    std::vector<Matrix> adjoint_along_axis;
    /// The other ranks' layers of nodes, along the axis that is cut, which ours depend on.
    std::vector<std::size_t> far_layers = {};
    std::shared_ptr<Halo> halo = {};
  };

  /// Costly, unless the duration is a recent one. Not for several threads at once.
  std::shared_ptr<const Propagator> propagator(double duration) const;
  void apply(const Propagator &propagator, bool adjoint, Vector &values) const;

private:
  void apply_across_ranks(const Propagator &propagator, const Matrix &matrix, const Vector &cube,
                          Vector &turned) const;

  const Team *team;
  unsigned cut_axis;
  Index first_layer; ///< Of this rank's nodes along that axis.
  Index n_layers;
  std::vector<Matrix> generators;
  std::vector<Vector> masses;
  std::vector<Index> places; ///< In the space's layout, of the nodes in tensor order.
  mutable std::vector<std::shared_ptr<const Propagator>> recent;
};

/// One step of u' = A u + rate(u) by the classical Runge-Kutta method, with A integrated exactly
/// (Lawson's method). `half_step(u)` applies exp(A length / 2), and `rate(n, u)` is called at n
/// half steps after the start.
template <class State, class Rate, class HalfStep>
void lawson_step(State &u, double length, const Rate &rate, const HalfStep &half_step) {
  State slope = rate(0, u);
  half_step(slope);
  half_step(u);
  State trial = u;
  State total = u;
  // Sets the next trial, and adds the slope to the total, in one pass.
  const auto use_slope = [&](double trial_share, double total_share) {
    simd::dispatch([n = u.size(), from = u.data(), by = slope.data(), to = trial.data(),
                    sum = total.data(), ahead = length * trial_share,
                    weight = length * total_share](auto) {
#pragma omp simd
      for (Index i = 0; i < n; ++i) {
        to[i] = from[i] + ahead * by[i];
        sum[i] += weight * by[i];
      }
    });
  };
  use_slope(0.5, 1.0 / 6);
  slope = rate(1, trial);
  use_slope(0.5, 1.0 / 3);
  slope = rate(1, trial);
  use_slope(1, 1.0 / 3);
  half_step(trial);
  half_step(total);
  u = total + length / 6 * rate(2, trial);
}

} // namespace rhoflow
