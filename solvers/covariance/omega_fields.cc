#include "solvers/covariance/omega_fields.h"

#include "solvers/covariance/covariances.h"
#include "solvers/numerics/parallel.h"

#include <atomic>

namespace rhoflow {
namespace {

constexpr double omega_accuracy = 1e-3;
/// Of the paths that draw a picture, relative to the model's lengths.
constexpr double omega_path_accuracy = 1.5e-3;
/// A derivative is taken as the difference to a flow whose field differs by this share. It moves a
/// ridge by about a node; less would show single points where the flow has pulled them apart. The
/// batches move ridges twice as far as the start does.
constexpr double push_share = 0.08;
constexpr int n_smoothing_passes = 3;

/// The integral of the residual's size over time, up to `end`.
double total_size(const History &history, double end) {
  double sum = 0;
  for (std::size_t i = 1; i < history.times.size() && history.times[i] <= end; ++i)
    sum += (history.times[i] - history.times[i - 1]) * history.residuals[i].norm();
  return sum;
}

/// Means over three nodes along each axis, with the weights 1, 2, 1. A few passes remove the moire
/// between the points and the grid, which a derivative brings out.
void smooth_out(const PictureGrid &grid, Matrix &fields) {
  Index stride = 1;
  for (std::size_t axis = 0; axis < grid.periodic.size(); stride *= grid.grid.n_points[axis++]) {
    const Index last = grid.grid.n_points[axis] - 1;
    std::vector<Index> below(fields.rows());
    std::vector<Index> above(fields.rows());
    for (Index i = 0; i < fields.rows(); ++i) {
      const Index place = i / stride % (last + 1);
      const Index wrap = grid.periodic[axis] ? (last - 1) * stride : 0;
      below[i] = place > 0 ? i - stride : i + wrap;
      above[i] = place < last ? i + stride : i - wrap;
    }
    for (int pass = 0; pass < n_smoothing_passes; ++pass)
      fields = (fields / 2 + (fields(below, Eigen::all) + fields(above, Eigen::all)) / 4).eval();
  }
}

} // namespace

OmegaFields::OmegaFields(LinearizedRun &run, const Observed &observed, const Pullback &pullback,
                         std::size_t leg, Matrix combinations_, bool of_sgd)
    : run(run), observed(observed), pullback(pullback), leg(leg),
      combinations(std::move(combinations_)), of_sgd(of_sgd), shares(leg + 1) {
  // The last row is the share of the constant function, which only a random width feels.
  const BackwardLeg &last = pullback.legs[leg];
  const bool feels_constants = !of_sgd && observed.model.problem.fluctuations.has_poisson_width;
  Matrix basis(last.observed.rows() + 1, combinations.cols());
  basis << last.observed * combinations,
      (feels_constants ? 1 : 0) * last.moments.means.transpose() * combinations;
  const Vector sizes = basis.colwise().norm().cwiseMax(1e-300);
  basis *= sizes.cwiseInverse().asDiagonal();
  expansion = compress(basis, Vector::Ones(basis.rows()), omega_accuracy) * sizes.asDiagonal();
  shares[leg] = basis.topRows(basis.rows() - 1);
  for (std::size_t j = leg; j-- > 0;)
    shares[j] = pullback.legs[j].later * shares[j + 1];

  Eigen::RowVectorXd constants = basis.bottomRows(1);
  if (!of_sgd && !feels_constants)
    constants = -run.weights.cwiseProduct(run.start).transpose() * pullback.at_start * shares[0];
  remainders = run.start * constants;
  solve_forwards();
}

/// eta starts as rho psi, and a temperature adds the source -2 sigma div(rho grad psi). Both drop
/// out of the equation for eta - rho psi, which is driven by the overlaps and by rho times the
/// source of psi.
void OmegaFields::solve_forwards() {
  const auto &steps = run.trajectory.history.times;
  const Modes &modes = run.advection.modes;
  pushes.resize(remainders.cols());
  const auto record = [&](double time, const Matrix &forcing) {
    for (Index k = 0; k < remainders.cols(); ++k)
      pushes[k].add(time, output_modes(run.advection, remainders.col(k)) + forcing.col(k));
  };
  for (std::size_t j = 0, first = 0; j <= leg; first = run.step_of(pullback.legs[j++].end)) {
    const BackwardLeg &own = pullback.legs[j];
    const std::size_t last = run.step_of(own.end);
    for (std::size_t i = first; i < last; ++i) {
      const double length = steps[i + 1] - steps[i];
      std::vector<DgLinearization> states;
      std::vector<Matrix> responses;
      std::vector<Matrix> forcing;
      for (const double time : {steps[i], steps[i] + length / 2, steps[i + 1]}) {
        const auto interpolated = [&](const std::vector<Matrix> &at_steps) -> Matrix {
          const auto [offset, weights] =
              cubic_stencil(std::span(steps).subspan(first, last - first + 1), time);
          Matrix sum = Matrix::Zero(modes.size(), shares[j].rows());
          for (Index n = 0; n < weights.size(); ++n)
            sum += weights[n] * at_steps[offset + n];
          return sum * shares[j];
        };
        states.push_back(run.replay.at_time(time, first, last));
        responses.push_back(interpolated(own.responses));
        forcing.push_back(
            of_sgd ? run.batch_noise.covariance(states.back().residual,
                                                Matrix::Identity(modes.size(), modes.size())) *
                         responses.back()
                   : interpolated(own.overlaps));
      }
      if (i == 0)
        record(0, forcing[0]);
      const auto half_step = run.advection.half_step(length, false);
      parallel_for(remainders.cols(), [&](std::size_t k) {
        const auto rate = [&](int n, const Vector &at) {
          Vector result = states[n].tangent(at, forcing[n].col(k));
          if (!of_sgd) {
            Vector source = Vector::Zero(result.size());
            add_response(run.advection, responses[n].col(k), source);
            result += states[n].density.cwiseProduct(source);
          }
          return result;
        };
        Vector field = remainders.col(k);
        lawson_step(field, length, rate, half_step);
        remainders.col(k) = field;
      });
      record(steps[i + 1], forcing[2]);
    }
  }
  density = run.replay.at_step(run.step_of(pullback.legs[leg].end)).density;
}

Matrix OmegaFields::on_mesh() const {
  if (of_sgd)
    return remainders * expansion;
  return (remainders + density.asDiagonal() * pullback.legs[leg].block * shares[leg]) * expansion;
}

/// The observed functions are taken from their formulas, since their projections ring at a jump.
Matrix OmegaFields::sampled(const PictureGrid &grid) const {
  const Matrix points = grid.points();
  Matrix samples(points.rows(), remainders.cols());
  for (Index k = 0; k < samples.cols(); ++k)
    samples.col(k) = run.space.sample(as_span(remainders.col(k)), grid.grid);
  // eta lies where rho does. Heights like the deepest undershoot are only ripples in the tails.
  Vector heights = run.space.sample(as_span(density), grid.grid);
  const double ripple = 3 * std::max(-heights.minCoeff(), 1e-150);
  heights = heights.cwiseMax(0);
  const Vector presence = heights.array().square() / (heights.array().square() + ripple * ripple);
  heights.array() *= presence.array();
  Matrix fields = presence.asDiagonal() * samples * expansion;
  if (of_sgd)
    return fields;
  const Vector means = pullback.legs[leg].moments.means - observed.constants;
  for_each_chunk(points.rows(), 4096, [&](const Chunk &chunk) {
    const Matrix centred =
        finite_or_zero(observed.at(points.middleRows(chunk.first, chunk.size))).rowwise() -
        means.transpose();
    fields.middleRows(chunk.first, chunk.size) +=
        heights.segment(chunk.first, chunk.size).asDiagonal() * (centred * combinations);
  });
  return fields;
}

/// A fluctuation changes the units' weights by psi(0), and moves them by the field that it makes.
std::optional<Matrix> OmegaFields::deposited(const PictureGrid &grid, Index n_points) const {
  const MeanFieldModel &model = run.survey.model;
  const History &history = run.trajectory.history;
  const double end = pullback.legs[leg].end;
  const PointField &field = run.survey.field(run.trajectory.modes, omega_accuracy / 25, n_points);
  const WeightedPoints start = model.initial_points(n_points);

  // Flow k has the field of fluctuation k added, and the last one none. All take like steps.
  const Index n_pushed = pushes.size();
  Vector amounts(n_pushed);
  Matrix densities(grid.weights().size(), n_pushed + 1);
  std::atomic<bool> has_failed = false;
  parallel_for(n_pushed + 1, [&](Index k) {
    History pushed = history;
    if (k < n_pushed) {
      amounts[k] = push_share / (of_sgd ? 2 : 1) * (total_size(history, end) + 1e-150) /
                   (total_size(pushes[k], end) + 1e-150);
      for (std::size_t i = 0; i < pushed.times.size() && end > 0; ++i)
        pushed.residuals[i] += amounts[k] * pushes[k].at(std::min(pushed.times[i], end));
    }
    Tracers tracers(model, field, pushed, start.points, omega_path_accuracy);
    if (!tracers.advance_to(end))
      has_failed = true;
    densities.col(k) = grid.deposit(tracers.points(), start.weights);
  });
  Matrix fields = (densities.leftCols(n_pushed).colwise() - densities.col(n_pushed)) *
                  amounts.cwiseInverse().asDiagonal() * expansion;

  if (!of_sgd) {
    Tracers tracers(model, field, history, start.points, omega_path_accuracy);
    Matrix integrals = Matrix::Zero(n_points, n_pushed);
    for (std::size_t j = 0; j <= leg; ++j)
      if (!integrate_responses(pullback.legs[j], shares[j], field, tracers, integrals,
                               Team::alone()))
        return std::nullopt;
    Matrix psi = observed.at(tracers.points()) * combinations + integrals * expansion;
    if (model.problem.fluctuations.has_poisson_width)
      psi.rowwise() += observed.constants.transpose() * combinations;
    else
      psi.rowwise() -= (start.weights.transpose() * psi).eval();
    for (Index k = 0; k < fields.cols(); ++k)
      fields.col(k) += grid.deposit(tracers.points(), start.weights.cwiseProduct(psi.col(k)));
  }
  smooth_out(grid, fields);
  return has_failed ? std::nullopt : std::optional(std::move(fields));
}

} // namespace rhoflow
