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

/// Takes the block back to step `first`, and gathers the leg's integrals, at the `n_left` steps
/// from there on that are still to be done.
void walk_back(LinearizedRun &run, std::size_t first, std::size_t last, std::size_t &n_left,
               bool keeps_responses, Matrix &block, BackwardLeg &leg,
               const std::function<void(double)> &after_step) {
  const MeanFieldProblem &problem = run.survey.model.problem;
  const auto times = std::span(run.trajectory.history.times).subspan(first, last - first + 1);
  const Vector time_weights = integration_weights(times);
  Matrix response(run.advection.modes.size(), block.cols());
  leg.impulse_times = path_times(run, times);
  leg.impulses.resize(leg.impulse_times.size(), Matrix::Zero(response.rows(), response.cols()));

  std::vector<DgLinearization> states{run.replay.at_step(first + n_left - 1)};
  while (n_left > 0) {
    const std::size_t i = --n_left;
    if (problem.noise.temperature > 0 && problem.fluctuations.from_start)
      leg.noise += time_weights[i] * own_noise(run, states[0].density, block);
    const double length = i > 0 ? times[i] - times[i - 1] : 0;
    if (i > 0) {
      states.push_back(run.replay.at_time(times[i] - length / 2, first, last));
      states.push_back(run.replay.at_step(first + i - 1));
    }
    const auto half_step = i > 0 ? run.advection.half_step(length, true) : nullptr;
    for_each_with(*run.space.team, block.cols(), [&](std::size_t k) {
      Vector test = block.col(k);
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
    if (keeps_responses)
      leg.responses.insert(leg.responses.begin(), response);
    states = std::vector{std::move(states.back())};
    after_step(times[i]);
  }
}

} // namespace

Matrix Observed::on(const DgSpace &space) const {
  Matrix values = Matrix::Zero(space.size(), size());
  const Matrix units = model.unit.values(space.y_nodes.points, inputs);
  const Index n_averages = model.averages.size();
  parallel_for(size(), [&](Index k) {
    Vector column = Vector::Zero(space.size());
    if (k < n_averages)
      space.represent(model.averages[k], {column.data(), static_cast<std::size_t>(column.size())});
    else
      space.add_times_c(units.col(k - n_averages), column);
    values.col(k) = column;
  });
  return values;
}

Matrix Observed::at(const PointsView &points) const {
  const Index c_axis = points.cols() - 1;
  Matrix values(points.rows(), size());
  for (std::size_t k = 0; k < model.averages.size(); ++k)
    values.col(k) = evaluate(Evaluator(model.averages[k]), points);
  values.rightCols(inputs.rows()) =
      points.col(c_axis).asDiagonal() * model.unit.values(points.leftCols(c_axis), inputs);
  return values;
}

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

Matrix compress(Matrix &block, const Vector &weights, double accuracy, const Team &team) {
  const Matrix weighted = weights.asDiagonal() * block;
  const Eigen::SelfAdjointEigenSolver<Matrix> gram(team.sums<Matrix>(block.transpose() * weighted));
  const Index rank = std::max<Index>(1, (gram.eigenvalues().array() > accuracy * accuracy).count());
  const Matrix directions = gram.eigenvectors().rightCols(rank);
  block = block * directions;
  return directions.transpose();
}

Pullback solve_backward(LinearizedRun &run, const Observed &observed, std::span<const double> times,
                        bool keeps_responses, const std::function<void(double)> &after_step,
                        Bookmark *bookmark) {
  // What a dropped direction holds is spread over all the functions.
  const double accuracy = std::max(1e-7, 0.05 * run.survey.model.problem.fluctuations.tolerance *
                                             std::pow(0.7, run.level) *
                                             std::sqrt(observed.size() * times.size() / 4.0));
  const Matrix functions = observed.on(run.space);
  Pullback pullback{std::vector<BackwardLeg>(times.size()), Matrix(run.space.size(), 0)};
  Matrix &block = pullback.at_start;
  const Team &team = *run.space.team;
  const auto begin_leg = [&](double time) -> BackwardLeg {
    // Only the test functions near the mass matter from here on back.
    const Vector presence = run.replay.at_step(run.step_of(time)).density.cwiseAbs();
    const Vector weights =
        run.weights.array() * (presence.array() + 1e-3 / team.sum(run.weights.sum()));
    const Vector sizes =
        team.sums<Vector>(functions.cwiseAbs2().transpose() * weights).cwiseSqrt().cwiseMax(1e-150);
    const Index n_later = block.cols();
    block.conservativeResize(Eigen::NoChange, n_later + functions.cols());
    block.rightCols(functions.cols()) = functions * sizes.cwiseInverse().asDiagonal();
    const Matrix shares = compress(block, weights, accuracy, team);
    const Matrix zero = Matrix::Zero(block.cols(), block.cols());
    return {time, shares.rightCols(functions.cols()) * sizes.asDiagonal(), shares.leftCols(n_later),
            zero, zero};
  };

  std::size_t j = times.size(); // The leg under way.
  std::size_t n_left = 0;
  if (bookmark)
    bookmark->resume(j, n_left, pullback.legs, block, pullback.n_vector_steps);
  const auto offer_state = [&](double time) {
    after_step(time);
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
      walk_back(run, first, last, n_left, keeps_responses, block, pullback.legs[j], offer_state);
  }
  return pullback;
}

} // namespace rhoflow
