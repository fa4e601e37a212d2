#include "solvers/covariance/covariances.h"

#include "solvers/numerics/parallel.h"

namespace rhoflow {
namespace {

struct MeanAndCovariance {
  Vector mean;
  Matrix covariance;

  /// Of the columns of `values`, under weights that add up to 1.
  static MeanAndCovariance of(Matrix values, const Vector &weights, const Team &team) {
    const Vector mean = team.sums<Vector>(values.transpose() * weights);
    values.rowwise() -= mean.transpose();
    const Matrix weighted = weights.asDiagonal() * values;
    const Matrix products = team.sums<Matrix>(values.transpose() * weighted);
    return {mean, (products + products.transpose()) / 2};
  }

  MeanAndCovariance combined(const Matrix &combinations) const {
    return {combinations.transpose() * mean, combinations.transpose() * covariance * combinations};
  }

  /// n Cov of the sums over a network's units, of functions that are larger by `constants`. Those
  /// count only if the number of units is random.
  Matrix of_networks(const Fluctuations &fluctuations, const Vector &constants) const {
    if (!fluctuations.has_poisson_width)
      return covariance;
    return covariance + (mean + constants) * (mean + constants).transpose();
  }
};

/// A lattice integrates a jump to about n^(-3/4), if n of its points make up the integral.
double sampling_error(const Vector &values, const Vector &weights, const Team &team) {
  // Fewer may be the foot of a spike, and say nothing of its height.
  constexpr double least_points = 16;
  const Vector terms = weights.array() * (values.array() - team.sum(weights.dot(values))).square();
  const double variance = team.sum(terms.sum());
  const double n_points = 1 / team.sum((terms / variance).squaredNorm());
  return n_points >= least_points ? 2 * variance * std::pow(n_points, -0.75) : infinity;
}

} // namespace

std::vector<Covariances> covariances_on_mesh(const LinearizedRun &run, const Pullback &pullback) {
  auto start = MeanAndCovariance::of(pullback.at_start, run.weights.cwiseProduct(run.start),
                                     *run.space.team);
  Matrix sgd = Matrix::Zero(start.mean.size(), start.mean.size());
  Matrix damped = sgd;
  const auto combined = [](const Matrix &matrix, const Matrix &combinations) -> Matrix {
    return combinations.transpose() * matrix * combinations;
  };
  std::vector<Covariances> all;
  for (const BackwardLeg &leg : pullback.legs) {
    start.covariance += leg.noise;
    sgd += leg.sgd;
    damped += leg.damped;
    all.push_back({start.combined(leg.observed)
                       .of_networks(run.survey.model.problem.fluctuations, leg.moments.means),
                   combined(sgd, leg.observed), combined(damped, leg.observed), leg.moments});
    start = start.combined(leg.later);
    sgd = combined(sgd, leg.later);
    damped = combined(damped, leg.later);
  }
  return all;
}

bool integrate_responses(const BackwardLeg &leg, const Matrix &shares, const PointField &field,
                         Tracers &tracers, Matrix &integrals, const Team &team) {
  for (std::size_t i = 0; i < leg.impulses.size(); ++i) {
    if (team.any(!tracers.advance_to(leg.impulse_times[i])))
      return false;
    const auto points = tracers.points();
    const Index c_axis = points.cols() - 1;
    parallel_for(integrals.cols(), [&](std::size_t k) {
      Matrix velocity(points.rows(), points.cols());
      field.velocity(leg.impulses[i] * shares.col(k), points, velocity);
      integrals.col(k) -= velocity.col(c_axis).cwiseProduct(points.col(c_axis));
    });
  }
  return true;
}

std::vector<SampledCovariance> covariances_along_paths(const LinearizedRun &run,
                                                       const Observed &observed,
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
  Tracers tracers(model, field, run.trajectory.history, start.points, accuracy);

  std::vector<SampledCovariance> all;
  Matrix integrals = Matrix::Zero(start.weights.size(), pullback.at_start.cols());
  for (const BackwardLeg &leg : pullback.legs) {
    if (!integrate_responses(leg, Matrix::Identity(integrals.cols(), integrals.cols()), field,
                             tracers, integrals, team))
      break;
    const Matrix values = observed.at(tracers.points());
    Vector errors(observed.n_averages());
    for (Index k = 0; k < errors.size(); ++k)
      errors[k] = sampling_error(values.col(k), start.weights, team);
    all.push_back({MeanAndCovariance::of(values + integrals * leg.observed, start.weights, team)
                       .of_networks(model.problem.fluctuations, observed.constants),
                   errors});
    integrals = integrals * leg.later;
  }
  return all;
}

/// With nodal values Omega, MF (42) reads Omega' = L Omega + Omega L^T + source.
std::vector<Covariances> covariances_directly(LinearizedRun &run, const MeshFunctions &functions,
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
    const Vector density = run.replay.at_step(last).density;
    const ObservedMoments moments = functions.moments(density);
    const Matrix tests = run.weights.asDiagonal() * functions.centred(density);
    Matrix start_tests = tests;
    if (fluctuations.has_poisson_width)
      start_tests += run.weights * moments.means.transpose();
    all.push_back({start_tests.transpose() * from_start * start_tests,
                   tests.transpose() * from_sgd * tests, Matrix::Zero(tests.cols(), tests.cols()),
                   moments});
    first = last;
  }
  return all;
}

} // namespace rhoflow
