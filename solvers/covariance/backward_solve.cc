#include "solvers/covariance/backward_solve.h"

#include "solvers/numerics/bookmark.h"
#include "solvers/numerics/parallel.h"

#include <Eigen/Eigenvalues>

namespace rhoflow {
namespace {

constexpr double max_replayed_values = 3e7;

/// The rule that integrates the cubic interpolant between these times.
Vector integration_weights(std::span<const double> times) {
  Vector weights = Vector::Zero(times.size());
  for (std::size_t i = 0; i + 1 < times.size(); ++i)
    for (const double side : {-1, 1}) {
      const Interval step{times[i], times[i + 1]};
      const auto [first, shares] = cubic_stencil(times, step.at(0.5 + side / std::sqrt(12)));
      weights.segment(first, shares.size()) += step.width() / 2 * shares;
    }
  return weights;
}

/// Those of the steps between which the units' paths are nearly cubic.
std::vector<double> path_times(const LinearizedRun &run, std::span<const double> times) {
  const double finest = (times.back() - times.front()) / 3;
  std::vector<double> chosen{times.front()};
  for (std::size_t i = 1; i + 1 < times.size(); ++i) {
    const double spacing = std::min(finest, run.survey.trajectory.history.step_at(times[i]) *
                                                std::pow(0.8, run.level + 1));
    if (times[i + 1] - chosen.back() > spacing && times.back() - times[i] > spacing / 3)
      chosen.push_back(times[i]);
  }
  chosen.push_back(times.back());
  return chosen;
}

/// 2 sigma times the integral of rho grad psi_a . grad psi_b.
Matrix own_noise(const LinearizedRun &run, const Vector &density, const Matrix &block) {
  const Vector weights =
      2 * run.survey.model.problem.noise.temperature * run.weights.cwiseProduct(density);
  Matrix sum = Matrix::Zero(block.cols(), block.cols());
  Matrix slopes(block.rows(), block.cols());
  for (unsigned axis = 0; axis < run.space.dimension(); ++axis) {
    parallel_for(block.cols(),
                 [&](std::size_t k) { slopes.col(k) = run.space.derivative(block.col(k), axis); });
    sum += slopes.transpose() * (weights.asDiagonal() * slopes).eval();
  }
  return run.space.team->sums(std::move(sum));
}

/// The integrals of rho psi_a psi_b.
Matrix mean_products(const LinearizedRun &run, const Vector &density, const Matrix &block) {
  const Matrix weighted = run.weights.cwiseProduct(density).asDiagonal() * block;
  return run.space.team->sums<Matrix>(block.transpose() * weighted);
}

/// Takes the block back to step `first`, and gathers the leg's integrals, at the `n_left` steps
/// from there on that are still to be done.
void walk_back(LinearizedRun &run, std::size_t first, std::size_t last, std::size_t &n_left,
               BackwardSettings::Keeps keeps, Matrix &block, BackwardLeg &leg,
               const std::function<void(double)> &after_step) {
  const MeanFieldProblem &problem = run.survey.model.problem;
  const auto times = std::span(run.trajectory.history.times).subspan(first, last - first + 1);
  const Vector time_weights = integration_weights(times);
  Matrix response(run.advection.modes.size(), block.cols());
  Matrix overlap = response;
  const bool keeps_balance = keeps != BackwardSettings::Keeps::covariances;
  leg.impulse_times = path_times(run, times);
  leg.impulses.resize(leg.impulse_times.size(), Matrix::Zero(response.rows(), response.cols()));

  std::vector<DgLinearization> states{run.replay.at_step(first + n_left - 1)};
  while (n_left > 0) {
    const std::size_t i = --n_left;
    if (problem.noise.temperature > 0 && problem.fluctuations.from_start)
      leg.noise += time_weights[i] * own_noise(run, states[0].density, block);
    if (keeps_balance && (i == 0 || i + 1 == times.size()))
      leg.damped += (i == 0 ? -1 : 1) * mean_products(run, states[0].density, block);
    const double length = i > 0 ? times[i] - times[i - 1] : 0;
    if (i > 0) {
      states.push_back(run.replay.at_time(times[i] - length / 2, first, last));
      states.push_back(run.replay.at_step(first + i - 1));
    }
    const auto half_step = i > 0 ? run.advection.half_step(length, true) : nullptr;
    for_each_with(*run.space.team, block.cols(), [&](std::size_t k) {
      Vector test = block.col(k);
      if (keeps_balance)
        overlap.col(k) = output_modes(run.advection, states[0].density.cwiseProduct(test));
      const auto rate = [&](int n_half_steps, const Vector &at) {
        Vector own_response;
        Vector result = states[n_half_steps].adjoint(at, own_response);
        if (n_half_steps == 0)
          response.col(k) = own_response;
        return result;
      };
      if (i > 0)
        lawson_step(test, length, rate, half_step);
      else
        rate(0, test);
      block.col(k) = test;
    });

    if (problem.fluctuations.from_sgd)
      leg.sgd += time_weights[i] * run.batch_noise.covariance(states[0].residual, response);
    const auto [offset, shares] = cubic_stencil(leg.impulse_times, times[i]);
    for (Index k = 0; k < shares.size(); ++k)
      leg.impulses[offset + k] += time_weights[i] * shares[k] * response;
    if (keeps_balance) {
      const Matrix gain = time_weights[i] * overlap.transpose() * response;
      leg.damped += gain + gain.transpose() - (i == 0 ? 1 : 0) * leg.noise;
    }
    if (keeps == BackwardSettings::Keeps::everything) {
      leg.responses.insert(leg.responses.begin(), response);
      leg.overlaps.insert(leg.overlaps.begin(), overlap);
    }
    states = std::vector{std::move(states.back())};
    after_step(times[i]);
  }
}

} // namespace

LinearizedRun::LinearizedRun(const DgDesign &design, const DgSolution &solution, int level)
    : survey(design.survey), space(*solution.space), trajectory(solution.trajectory), level(level),
      advection(space, *trajectory.modes, survey.model.problem.noise),
      batch_noise(*trajectory.modes, 2048 << std::clamp(level, 0, 8)), weights(space.weights()),
      start(as_vector(dg_start(survey.model, space))),
      replay(advection, trajectory.history, start,
             std::max<std::size_t>(16, max_replayed_values / space.mean_size())) {}

std::size_t LinearizedRun::step_of(double time) const {
  return std::ranges::lower_bound(trajectory.history.times, time) -
         trajectory.history.times.begin();
}

MeshFunctions LinearizedRun::functions(const Observed &observed, double end) {
  return {observed, space, start.cwiseAbs() + replay.at_step(step_of(end)).density.cwiseAbs(),
          level};
}

Matrix compress(Matrix &block, const Vector &weights, double accuracy, const Team &team,
                double *largest_dropped) {
  const Matrix weighted = weights.asDiagonal() * block;
  const Eigen::SelfAdjointEigenSolver<Matrix> gram(team.sums<Matrix>(block.transpose() * weighted));
  const Index rank = std::max<Index>(1, (gram.eigenvalues().array() > accuracy * accuracy).count());
  if (largest_dropped && rank < block.cols())
    *largest_dropped = std::max(*largest_dropped,
                                std::sqrt(std::abs(gram.eigenvalues()[block.cols() - rank - 1])));
  const Matrix directions = gram.eigenvectors().rightCols(rank);
  block = block * directions;
  return directions.transpose();
}

Pullback solve_backward(LinearizedRun &run, const MeshFunctions &functions,
                        std::span<const double> times, const BackwardSettings &settings) {
  Pullback pullback{std::vector<BackwardLeg>(times.size()), Matrix(run.space.size(), 0)};
  Matrix &block = pullback.at_start;
  Bookmark *const bookmark = settings.bookmark;
  const Team &team = *run.space.team;
  const auto begin_leg = [&](double time) -> BackwardLeg {
    // Only the test functions near the mass matter from here on back.
    const Vector density = run.replay.at_step(run.step_of(time)).density;
    const Vector weights =
        run.weights.array() * (density.array().abs() + 1e-3 / team.sum(run.weights.sum()));
    const Matrix centred = functions.centred(density);
    const Vector sizes =
        team.sums<Vector>(centred.cwiseAbs2().transpose() * weights).cwiseSqrt().cwiseMax(1e-150);
    const Index n_later = block.cols();
    block.conservativeResize(Eigen::NoChange, n_later + centred.cols());
    block.rightCols(centred.cols()) = centred * sizes.cwiseInverse().asDiagonal();
    // At time 0 there is no step left to save.
    const Matrix shares =
        time == 0 ? Matrix::Identity(block.cols(), block.cols())
                  : compress(block, weights, std::max(settings.compression, finest_compression),
                             team, &pullback.largest_dropped);
    const Matrix zero = Matrix::Zero(block.cols(), block.cols());
    return {.end = time,
            .observed = shares.rightCols(centred.cols()) * sizes.asDiagonal(),
            .later = shares.leftCols(n_later),
            .sgd = zero,
            .noise = zero,
            .damped = zero,
            .moments = functions.moments(density),
            .block = settings.keeps == BackwardSettings::Keeps::everything ? block : Matrix()};
  };

  std::size_t j = times.size(); // The leg under way.
  std::size_t n_left = 0;
  if (bookmark)
    bookmark->resume(j, n_left, pullback.legs, block, pullback.n_vector_steps);
  const auto offer_state = [&](double time) {
    settings.after_step(time);
    if (bookmark)
      bookmark->offer(j, n_left, pullback.legs, block, pullback.n_vector_steps);
  };
  while (j > 0 || n_left > 0) {
    j -= n_left == 0 ? 1 : 0;
    const std::size_t first = j > 0 ? run.step_of(times[j - 1]) : 0;
    const std::size_t last = run.step_of(times[j]);
    if (n_left == 0) {
      pullback.legs[j] = begin_leg(times[j]);
      pullback.n_vector_steps += block.cols() * (last - first);
      n_left = last > first ? last - first + 1 : 0;
    }
    if (n_left > 0)
      walk_back(run, first, last, n_left, settings.keeps, block, pullback.legs[j], offer_state);
  }
  return pullback;
}

} // namespace rhoflow
