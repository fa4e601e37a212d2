#include "solvers/liouville/gibbs_state.h"

#include "solvers/liouville/dg_space.h"
#include "solvers/liouville/ladder.h"
#include "solvers/liouville/picture_grid.h"
#include "solvers/numerics/resource_limits.h"

#include <Eigen/Cholesky>

#include <numbers>

namespace rhoflow {
namespace {

constexpr double max_gibbs_entries = 4e7;

/// Given y, c is normal with mean -U / lambda and variance sigma / lambda, so only y needs a rule.
/// The residual r minimises the convex function |r|^2 / 2 + r . target + sigma log Z(r).
class GibbsState {
public:
  GibbsState(const MeanFieldModel &model, std::shared_ptr<const Modes> modes, WeightedPoints nodes)
      : model(model), noise(model.problem.noise), modes(std::move(modes)), nodes(std::move(nodes)),
        table(this->modes->values(this->nodes.points)), residual(Vector::Zero(table.cols())) {}

  /// Newton's method with backtracking. Returns whether it converged.
  bool solve() {
    double value = update(residual);
    for (int iteration = 0; iteration < 300; ++iteration) {
      const Vector output = table.transpose() * moments.col(1);
      const Vector gradient = residual + modes->target - output;
      const Matrix weighted = moments.col(2).asDiagonal() * table;
      Matrix hessian =
          (table.transpose() * weighted - output * output.transpose()) / noise.temperature;
      hessian.diagonal().array() += 1;
      const Vector step = -hessian.llt().solve(gradient);
      const double decrease = -gradient.dot(step);
      const double round_off =
          1e-14 * (std::abs(value) + modes->target.squaredNorm() + noise.temperature);
      const Vector before = residual;
      double share = 1;
      while (!(update(before + share * step) <= value - 0.1 * share * decrease + round_off) &&
             share > 1e-12)
        share /= 2;
      value = update(residual);
      if (gradient.norm() <= 1e-11 * (modes->target.norm() + output.norm()) ||
          decrease <= 1e-10 * round_off)
        return true;
    }
    return false;
  }

  /// The smallest box outside which the weights are below `share` of the largest.
  Box bulk(double share) const {
    Box box(nodes.points.cols(), Interval::empty());
    const double least = share * moments.col(0).maxCoeff();
    for (Index i = 0; i < moments.rows(); ++i)
      for (std::size_t axis = 0; moments(i, 0) >= least && axis < box.size(); ++axis)
        box[axis].include(nodes.points(i, axis));
    return box;
  }

  /// `n_c_nodes` midpoints stand for the normal law of c in the averages.
  Trajectory observe(Index n_c_nodes) const {
    const Vector scores = Vector::LinSpaced(n_c_nodes, -8.5, 8.5);
    Vector chances = (-scores.array().square() / 2).exp();
    chances /= chances.sum();
    Matrix points(nodes.points.rows(), model.problem.dimension());
    points.leftCols(nodes.points.cols()) = nodes.points;
    const Vector centres = c_centres(table);
    Matrix averages = Matrix::Zero(model.averages.size(), 2);
    for (Index k = 0; k < averages.rows(); ++k) {
      const Evaluator average(model.averages[k]);
      for (Index i = 0; i < n_c_nodes; ++i) {
        points.rightCols(1) = centres.array() + c_deviation() * scores[i];
        const Vector values = evaluate(average, points);
        averages.row(k) += chances[i] * Eigen::RowVector2d(values.dot(moments.col(0)),
                                                           values.cwiseAbs().dot(moments.col(0)));
      }
    }
    Trajectory result{modes};
    result.history.add(infinity, residual);
    result.record_output(model, {nodes.points, moments}, averages,
                         -residual.dot(residual + modes->target) -
                             noise.temperature * log_partition);
    return result;
  }

  Frame picture() const {
    PictureGrid frame{{bulk(1e-5), std::vector(model.problem.dimension(),
                                               model.problem.dimension() == 2 ? 145U : 45U)},
                      {}};
    const Vector centres =
        (moments.col(0).array() > 1e-5 * moments.col(0).maxCoeff()).select(c_centres(table), 0);
    frame.grid.box.push_back(
        {centres.minCoeff() - 4.5 * c_deviation(), centres.maxCoeff() + 4.5 * c_deviation()});
    const Matrix points = frame.points();
    const Index c_axis = points.cols() - 1;
    const Index n_layers = frame.grid.n_points.back();
    const auto g =
        modes->values_and_gradient(points.topLeftCorner(points.rows() / n_layers, c_axis));

    Matrix velocity(points.rows(), points.cols());
    for (Index axis = 0; axis <= c_axis; ++axis)
      velocity.col(axis) = -(g[(axis + 1) % g.size()] * residual).eval().replicate(n_layers, 1);
    Vector energies =
        -velocity.col(c_axis).cwiseProduct(points.col(c_axis)) + decay_energies(points);
    velocity.leftCols(c_axis).array().colwise() *= points.col(c_axis).array();
    for (Index axis = 0; axis <= c_axis; ++axis)
      velocity.col(axis) -=
          (model.problem.is_periodic(axis) ? 0 : noise.weight_decay) * points.col(axis);
    Vector density = ((energies.minCoeff() - energies.array()) / noise.temperature).exp();
    density /= density.dot(frame.weights());
    return {infinity,
            frame.grid,
            {{"density", to_columns(density)}, {"velocity", to_columns(velocity)}}};
  }

private:
  double c_deviation() const { return std::sqrt(noise.temperature / noise.weight_decay); }
  Vector c_centres(const Matrix &g) const { return -g * residual / noise.weight_decay; }

  Vector decay_energies(const Matrix &points) const {
    Vector energies = Vector::Zero(points.rows());
    for (Index axis = 0; axis < points.cols(); ++axis)
      if (!model.problem.is_periodic(axis))
        energies += noise.weight_decay / 2 * points.col(axis).cwiseAbs2();
    return energies;
  }

  /// Takes on this residual, and returns the convex function's value.
  double update(const Vector &trial) {
    residual = trial;
    const Vector centres = c_centres(table);
    const Vector exponents =
        (noise.weight_decay / 2 * centres.cwiseAbs2() - decay_energies(nodes.points)) /
        noise.temperature;
    const double highest = exponents.maxCoeff();
    Vector masses = nodes.weights.array() * (exponents.array() - highest).max(-600).exp();
    log_partition =
        highest + std::log(masses.sum() * std::sqrt(2 * std::numbers::pi) * c_deviation());
    masses /= masses.sum();
    moments.resize(masses.size(), 3);
    moments << masses, masses.cwiseProduct(centres),
        masses.array() * (centres.array().square() + std::pow(c_deviation(), 2));
    return residual.squaredNorm() / 2 + residual.dot(modes->target) +
           noise.temperature * log_partition;
  }

  const MeanFieldModel &model;
  TrainingNoise noise;
  std::shared_ptr<const Modes> modes;
  WeightedPoints nodes;
  Matrix table;
  Vector residual;
  Matrix moments;
  double log_partition = 0;
};

WeightedPoints gauss_nodes(const Box &box, Index n_cells) {
  PhaseMesh mesh{{}, std::vector(box.size() + 1, false)};
  for (const Interval side : box) {
    const Vector edges = Vector::LinSpaced(n_cells + 1, side.lower, side.upper);
    mesh.edges.emplace_back(edges.begin(), edges.end());
  }
  mesh.edges.push_back({0, 1});
  return DgSpace(mesh, 7).y_nodes;
}

Matrix scattered_in(const Box &box) {
  const Matrix ordered = Lattice(4096, box.size()).points(0);
  Matrix points(ordered.rows(), ordered.cols());
  for (Index i = 0; i < points.rows(); ++i)
    for (Index axis = 0; axis < points.cols(); ++axis)
      points(i, axis) = box[axis].at(ordered(i * 1567 % points.rows(), axis));
  return points;
}

/// Widens the sides that the mass comes near. Returns whether there were any.
bool widen(const MeanFieldProblem &problem, const Box &bulk, Box &box) {
  bool has_grown = false;
  for (std::size_t axis = 0; axis < box.size(); ++axis)
    if (!problem.is_periodic(axis) &&
        (bulk[axis].lower < box[axis].at(0.02) || bulk[axis].upper > box[axis].at(0.98))) {
      box[axis] = {box[axis].at(-0.2), box[axis].at(1.2)};
      has_grown = true;
    }
  return has_grown;
}

} // namespace

void solve_gibbs_state(const MeanFieldModel &model, Results &results, Observer &observer) {
  const PhaseTimer timer(observer, "stationary state");
  const MeanFieldProblem &problem = model.problem;
  const double tail = std::max(1e-4 * problem.tolerance.value, 1e-17);
  const double reach =
      1.1 * std::sqrt(-2 * std::log(tail) * problem.noise.temperature / problem.noise.weight_decay);
  Box box;
  for (unsigned axis = 0; axis < problem.n_unit_parameters(); ++axis) {
    // At a low temperature the mass may sit far from the origin, wherever units are of use.
    box.push_back(problem.is_periodic(axis) ? problem.domain[axis]
                                            : model.initial_density.box()[axis]);
    for (const double end : {-reach, reach})
      if (!problem.is_periodic(axis))
        box[axis].include(end);
  }

  std::optional<GibbsState> state;
  std::vector<Vector> values;
  Vector errors;
  Vector allowed;
  double n_modes = 1;
  for (Index n_cells = 6, n_widenings = 0;
       n_widenings < 12 &&
       std::pow(8 * n_cells, box.size()) * (n_modes + 10) < max_gibbs_entries;) {
    if (const auto cut =
            why_unaffordable(sizeof(double) * std::pow(8 * n_cells, box.size()) * (n_modes + 10))) {
      results.shortfall = results.shortfall.value_or(*cut);
      if (values.empty())
        return;
      break;
    }
    const double accuracy =
        std::max(1e-13, problem.tolerance.value / (values.size() % 2 == 0 ? 30 : 4));
    const auto modes =
        std::make_shared<const Modes>(find_modes(model, scattered_in(box), accuracy));
    n_modes = modes->size();
    const bool has_converged = state.emplace(model, modes, gauss_nodes(box, n_cells)).solve();
    if (widen(problem, state->bulk(tail), box)) {
      ++n_widenings;
      continue;
    }
    const Trajectory seen =
        state->observe(std::min<Index>(30 + 3 * n_cells, box.size() == 1 ? 4000 : 200));
    n_cells += n_cells / 2;
    if (!has_converged)
      continue;
    values.push_back(seen.values[0]);
    allowed = seen.allowed[0];
    errors = Vector::Constant(allowed.size(), infinity);
    if (const std::size_t n = values.size(); n >= 3)
      errors = 0.02 * allowed +
               2 * pooled_difference(values[n - 1], values[n - 2], allowed)
                       .cwiseMax((model.has_switches() ? 0.5 : 0.02) *
                                 pooled_difference(values[n - 2], values[n - 3], allowed));
    if ((errors.array() <= allowed.array()).all())
      break;
  }

  if (values.empty()) {
    results.shortfall =
        "the stationary state was not found within the limits on its box and its mesh";
    return;
  }
  const auto names = problem.quantities();
  for (std::size_t k = 0; k < names.size(); ++k)
    results.estimates.push_back({names[k], infinity, values.back()[k], errors[k], allowed[k]});
  if (observer.wants_frames())
    observer.frame("solution", state->picture());
}

} // namespace rhoflow
