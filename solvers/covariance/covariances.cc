#include "solvers/covariance/covariances.h"

#include "solvers/numerics/parallel.h"

namespace rhoflow {

Matrix start_covariance(const Fluctuations &fluctuations, Matrix values, const Vector &weights,
                        const Team &team) {
  if (!fluctuations.has_poisson_width)
    values.rowwise() -= team.sums((weights.transpose() * values).eval());
  const Matrix weighted = weights.asDiagonal() * values;
  const Matrix moments = team.sums<Matrix>(values.transpose() * weighted);
  return (moments + moments.transpose()) / 2;
}

std::vector<Covariances> covariances_on_mesh(const LinearizedRun &run, const Pullback &pullback) {
  Covariances block{start_covariance(run.survey.model.problem.fluctuations, pullback.at_start,
                                     run.weights.cwiseProduct(run.start), *run.space.team),
                    {}};
  block.sgd.setZero(block.start.rows(), block.start.cols());
  const auto seen_as = [&](const Matrix &combinations) -> Covariances {
    return {combinations.transpose() * block.start * combinations,
            combinations.transpose() * block.sgd * combinations};
  };
  std::vector<Covariances> all;
  for (const BackwardLeg &leg : pullback.legs) {
    block.start += leg.noise;
    block.sgd += leg.sgd;
    all.push_back(seen_as(leg.observed));
    block = seen_as(leg.later);
  }
  return all;
}

/// Along a path, psi(0) = chi(z(t)) + the integral of response . c g(y).
std::vector<Matrix> covariances_along_paths(const LinearizedRun &run, const Observed &observed,
                                            const Pullback &pullback, Index n_points) {
  const MeanFieldModel &model = run.survey.model;
  const double accuracy =
      std::max(1e-9, 0.004 * model.problem.fluctuations.tolerance * std::pow(0.6, run.level));
  const PointField &field = run.survey.field(run.trajectory.modes, accuracy, n_points);
  const Team &team = *run.space.team;
  const WeightedPoints start =
      own_share(model.initial_points(equally_weighted(
                    Lattice(n_points, model.problem.dimension()).points(run.level))),
                team);
  n_points = start.weights.size();
  Tracers tracers(model, field, run.trajectory.history, start.points, accuracy);
  const Index c_axis = model.problem.n_unit_parameters();

  std::vector<Matrix> all;
  Matrix integrals = Matrix::Zero(n_points, pullback.at_start.cols());
  for (const BackwardLeg &leg : pullback.legs) {
    for (std::size_t i = 0; i < leg.impulses.size(); ++i) {
      if (team.any(!tracers.advance_to(leg.impulse_times[i])))
        return all;
      const auto points = tracers.points();
      parallel_for(integrals.cols(), [&](std::size_t k) {
        Matrix velocity(n_points, c_axis + 1);
        field.velocity(leg.impulses[i].col(k), points, velocity);
        integrals.col(k) -= velocity.col(c_axis).cwiseProduct(points.col(c_axis));
      });
    }
    all.push_back(start_covariance(model.problem.fluctuations,
                                   observed.at(tracers.points()) + integrals * leg.observed,
                                   start.weights, team));
    integrals = integrals * leg.later;
  }
  return all;
}

/// With nodal values Omega, MF (42) reads Omega' = L Omega + Omega L^T + source.
std::vector<Covariances> covariances_directly(LinearizedRun &run, const Observed &observed,
                                              std::span<const double> times) {
  const Fluctuations &fluctuations = run.survey.model.problem.fluctuations;
  const Index n = run.space.size();
  const Index n_modes = run.advection.modes.size();
  Matrix from_start = (run.weights.array() > 0)
                          .select(run.start.cwiseQuotient(run.weights), 0)
                          .matrix()
                          .asDiagonal();
  if (!fluctuations.has_poisson_width)
    from_start -= run.start * run.start.transpose();
  Matrix from_sgd = Matrix::Zero(n, n);

  const auto rate = [&](const DgLinearization &state, const Matrix &omega,
                        bool has_source) -> Matrix {
    Matrix forcing = Matrix::Zero(n_modes, n);
    if (has_source) {
      Matrix pushes(n, n_modes);
      for (Index k = 0; k < n_modes; ++k)
        pushes.col(k) = state.tangent(Vector::Zero(n), Vector::Unit(n_modes, k));
      forcing = run.batch_noise.covariance(state.residual, Matrix::Identity(n_modes, n_modes)) *
                pushes.transpose() / 2;
    }
    Matrix half(n, n);
    parallel_for(n,
                 [&](std::size_t k) { half.col(k) = state.tangent(omega.col(k), forcing.col(k)); });
    return half + half.transpose();
  };

  const Matrix tests = run.weights.asDiagonal() * observed.on(run.space);
  const auto &steps = run.trajectory.history.times;
  std::vector<Covariances> all;
  std::size_t first = 0;
  for (const double end : times) {
    const std::size_t last = run.step_of(end);
    // The eigenvalues of the two factors add up, so each step is taken in two halves.
    for (std::size_t i = 2 * first; i < 2 * last; ++i) {
      const double length = (steps[i / 2 + 1] - steps[i / 2]) / 2;
      std::vector<DgLinearization> states;
      for (const double n_half_steps : {0, 1, 2})
        states.push_back(
            run.replay.at_time(steps[i / 2] + length * (i % 2 + n_half_steps / 2), first, last));
      for (const bool is_sgd : {false, true})
        if (is_sgd ? fluctuations.from_sgd : fluctuations.from_start)
          lawson_step(
              is_sgd ? from_sgd : from_start, length,
              [&](int k, const Matrix &omega) { return rate(states[k], omega, is_sgd); },
              [](Matrix &) {});
    }
    all.push_back({tests.transpose() * from_start * tests, tests.transpose() * from_sgd * tests});
    first = last;
  }
  return all;
}

} // namespace rhoflow
