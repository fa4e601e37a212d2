#include "solvers/liouville/gibbs_state.h"

#include "solvers/analysis/features.h"
#include "solvers/analysis/weighted_cover.h"
#include "solvers/liouville/dg_space.h"
#include "solvers/liouville/ladder.h"
#include "solvers/liouville/picture_grid.h"
#include "solvers/numerics/resource_limits.h"
#include "solvers/problem/input_error.h"

#include <Eigen/Cholesky>

#include <format>
#include <numbers>
#include <numeric>
#include <ranges>

namespace rhoflow {
namespace {

constexpr double max_gibbs_entries = 4e7;

constexpr unsigned gibbs_degree = 7;

/// Equal cells. The last side of `box` is that of c.
DgSpace equal_cells(const Box &box, Index n_y_cells, Index n_c_cells) {
  PhaseMesh mesh{{}, std::vector(box.size(), false)};
  for (const Interval &side : box) {
    const Vector edges = Vector::LinSpaced((&side == &box.back() ? n_c_cells : n_y_cells) + 1,
                                           side.lower, side.upper);
    mesh.edges.emplace_back(edges.begin(), edges.end());
  }
  return {mesh, gibbs_degree};
}

Box with_side(Box box, Interval side) {
  box.push_back(side);
  return box;
}

Matrix scattered_in(const Box &box) {
  const Matrix ordered = Lattice(4096, box.size()).points(0);
  Matrix points(ordered.rows(), ordered.cols());
  for (Index i = 0; i < points.rows(); ++i)
    for (Index axis = 0; axis < points.cols(); ++axis)
      points(i, axis) = box[axis].at(ordered(i * 1567 % points.rows(), axis));
  return points;
}

/// Given y, c is normal with mean -U / lambda and variance sigma / lambda, so only y needs a rule.
/// The residual r minimises the convex function |r|^2 / 2 + r . target + sigma log Z(r).
class GibbsState {
public:
  GibbsState(const MeanFieldModel &model, std::shared_ptr<const Modes> modes, const Box &box,
             Index n_cells)
      : model(model), noise(model.problem.noise), modes(std::move(modes)), box(box),
        n_cells(n_cells), nodes(equal_cells(with_side(box, {0, 1}), n_cells, 1).y_nodes),
        table(this->modes->values(nodes.points)), residual(Vector::Zero(table.cols())) {}

  /// Newton's method with backtracking. Returns whether it converged. The Hessian is at least the
  /// identity, so r is no further from the minimum than the gradient is from zero.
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
    Box inner(nodes.points.cols(), Interval::empty());
    const double least = share * moments.col(0).maxCoeff();
    for (Index i = 0; i < moments.rows(); ++i)
      for (std::size_t axis = 0; moments(i, 0) >= least && axis < box.size(); ++axis)
        inner[axis].include(nodes.points(i, axis));
    return inner;
  }

  /// A box around ours and around any well outside it that is deep enough to hold a `share` of the
  /// largest density. Since |U| <= sqrt(2 loss) max |phi|, bounds say where one could be.
  Box with_far_wells(double share) const {
    constexpr double farthest = 64; // In widths of the box.
    constexpr double max_evaluations = 3e8;
    const MeanFieldProblem &problem = model.problem;
    const double least = highest_exponent + std::log(share);
    Formula exponent = modes->loss(residual) / noise.weight_decay * (problem.unit * problem.unit);
    for (unsigned axis = 0; axis < box.size(); ++axis)
      if (!problem.is_periodic(axis))
        exponent =
            exponent - noise.weight_decay / 2 * (Formula::variable(axis) * Formula::variable(axis));
    Box searched = stretched(box, farthest, problem.domain);
    searched.append_range(model.input_box);
    auto possible = hull_where(Tape(exponent / noise.temperature), searched, {least, infinity});
    if (!possible)
      return box;
    possible->resize(box.size());
    if (encloses(box, *possible))
      return box;

    // The modes are fitted to our box, so U is summed over the inputs.
    const InputRule &rule = *modes->rule;
    std::vector<Index> rows(rule.weights.size());
    std::ranges::iota(rows, 0);
    const Matrix y = scattered_in(*possible).topRows(
        std::clamp<Index>(max_evaluations / rows.size(), 256, 4096));
    Vector field = Vector::Zero(y.rows());
    for (const auto &chunk : rows | std::views::chunk(512)) {
      const std::vector<Index> some(chunk.begin(), chunk.end());
      const Vector misses =
          modes->input_functions(some) * (residual + modes->target) - rule.targets(some);
      field += model.unit.values(y, rule.inputs(some, Eigen::all)) *
               misses.cwiseProduct(rule.weights(some));
    }
    const Vector heights = exponents(field / noise.weight_decay, y);
    Box wider = box;
    for (Index i = 0; i < y.rows(); ++i)
      if (heights[i] > least)
        include(wider, bounding_box(y.row(i)));
    return wider;
  }

  /// Holds c for any y, up to `reach` deviations from its mean.
  Interval c_range(double reach) const {
    const Vector centres = c_centres(table);
    return {centres.minCoeff() - reach * c_deviation(), centres.maxCoeff() + reach * c_deviation()};
  }

  /// Whether the nodes lie closer than the deviation of the highest peak.
  bool resolves_peak() const {
    return moments.col(0).maxCoeff() < std::pow(2 * std::numbers::pi, -0.5 * box.size());
  }

  /// Given y, the averages need c up to `reach` deviations from its mean. Those that are `rough`
  /// are projected on cells, and the others are summed over equally spaced nodes. None if the cells
  /// would be too many.
  std::optional<Trajectory> observe(double reach, const std::vector<bool> &rough) const {
    const Vector centres = c_centres(table);
    const auto n_c_nodes = static_cast<Index>(
        reach / 8.5 * std::min<Index>(30 + 3 * n_cells, box.size() == 1 ? 4000 : 200));
    const Vector scores = Vector::LinSpaced(n_c_nodes, -reach, reach);
    Vector chances = (-scores.array().square() / 2).exp();
    chances /= chances.sum();
    Matrix points(nodes.points.rows(), model.problem.dimension());
    points.leftCols(nodes.points.cols()) = nodes.points;
    Matrix averages = Matrix::Zero(model.averages.size(), 2);
    for (Index k = 0; k < averages.rows(); ++k) {
      const Evaluator average(model.averages[k]);
      for (Index i = 0; i < n_c_nodes && !rough[k]; ++i) {
        points.rightCols(1) = centres.array() + c_deviation() * scores[i];
        const Vector values = evaluate(average, points);
        averages.row(k) += chances[i] * Eigen::RowVector2d(values.dot(moments.col(0)),
                                                           values.cwiseAbs().dot(moments.col(0)));
      }
    }
    if (std::ranges::contains(rough, true) && !integrate_on_cells(reach, rough, averages))
      return std::nullopt;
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
  bool integrate_on_cells(double reach, const std::vector<bool> &rough, Matrix &averages) const {
    const Vector centres = c_centres(table);
    const Interval range = c_range(reach);
    // Cells are two deviations wide at first, and shrink with those along y.
    const double n_c_cells =
        std::ceil(range.width() / c_deviation() / 2 * std::sqrt(n_cells / 6.0));
    if (n_c_cells * (gibbs_degree + 1) * centres.size() > max_gibbs_entries)
      return false;
    const DgSpace space = equal_cells(with_side(box, range), n_cells, n_c_cells);
    Vector masses(space.size());
    for (Index y_node = 0; y_node < centres.size(); ++y_node)
      for (Index batch = 0; batch < space.n_batches; ++batch) {
        const auto scores = (space.c_nodes.col(batch).array() - centres[y_node]) / c_deviation();
        masses.segment(space.index(y_node / space.n_y_nodes, y_node % space.n_y_nodes,
                                   batch * space.n_lanes, 0),
                       space.c_nodes.rows()) =
            moments(y_node, 0) / (std::sqrt(2 * std::numbers::pi) * c_deviation()) *
            space.c_weights.col(batch).array() * (-scores.square() / 2).exp();
      }
    std::vector<double> values(space.size());
    for (Index k = 0; k < averages.rows(); ++k)
      if (rough[k]) {
        space.represent(model.averages[k], values);
        averages.row(k) << as_vector(values).dot(masses), as_vector(values).cwiseAbs().dot(masses);
      }
    return true;
  }

  /// The logarithm of the density of y, up to a constant, where c has these means.
  Vector exponents(const Vector &centres, const Matrix &y) const {
    return (noise.weight_decay / 2 * centres.cwiseAbs2() - decay_energies(y)) / noise.temperature;
  }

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
    const Vector heights = exponents(centres, nodes.points);
    highest_exponent = heights.maxCoeff();
    Vector masses = nodes.weights.array() * (heights.array() - highest_exponent).max(-600).exp();
    log_partition =
        highest_exponent + std::log(masses.sum() * std::sqrt(2 * std::numbers::pi) * c_deviation());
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
  Box box;
  Index n_cells;
  WeightedPoints nodes;
  Matrix table;
  Vector residual;
  Matrix moments;
  double highest_exponent = 0;
  double log_partition = 0;
};

/// Far out, the state is normal with the variance sigma / lambda. Returns a box that holds the
/// averages under that law.
Box reach_of_averages(const MeanFieldProblem &problem, double deviation, double tail) {
  const Box bulk(problem.dimension(), {-deviation, deviation});
  Box box = bulk;
  for (const Average &average : problem.observables.averages)
    try {
      include(box, normal_reach(average.formula, bulk, problem.domain, tail).value_or(bulk));
    } catch (const NotIntegrable &) {
      throw InputError(keys::averages, std::format("the mean of {} in the stationary state is "
                                                   "infinite, or beyond double precision",
                                                   average.name));
    }
  return box;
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
  const double deviation = std::sqrt(problem.noise.temperature / problem.noise.weight_decay);
  const double reach = 1.1 * std::sqrt(-2 * std::log(tail)) * deviation;
  const Box of_averages = reach_of_averages(problem, deviation, 100 * tail);
  const double c_reach = std::max(8.5, magnitude(of_averages.back()).upper / deviation + 2);
  Box box;
  for (unsigned axis = 0; axis < problem.n_unit_parameters(); ++axis) {
    // At a low temperature the mass may sit far from the origin, wherever units are of use.
    box.push_back(problem.is_periodic(axis) ? problem.domain[axis]
                                            : model.initial_density.box()[axis]);
    for (const double end : {-reach, reach, of_averages[axis].lower, of_averages[axis].upper})
      if (!problem.is_periodic(axis))
        box[axis].include(end);
  }

  std::optional<GibbsState> state;
  std::vector<Vector> values;
  Vector errors;
  Vector allowed;
  double n_modes = 1;
  bool may_have_far_wells = true;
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
    const bool has_converged = state.emplace(model, modes, box, n_cells).solve();
    if (widen(problem, state->bulk(tail), box)) {
      ++n_widenings;
      continue;
    }
    if (has_converged && may_have_far_wells) {
      const Box wider = state->with_far_wells(tail);
      may_have_far_wells = !encloses(box, wider);
      if (may_have_far_wells) {
        box = stretched(wider, 1.1, problem.domain);
        ++n_widenings;
        continue;
      }
    }
    n_cells += n_cells / 2;
    if (!has_converged)
      continue;
    std::vector<bool> rough;
    rough.reserve(problem.observables.averages.size());
    const Box searched = with_side(box, state->c_range(c_reach));
    for (const Average &average : problem.observables.averages)
      rough.push_back(!Features(average.formula, searched, 16).is_empty());
    const auto seen = state->observe(c_reach, rough);
    if (!seen)
      break;
    values.push_back(seen->values[0]);
    allowed = seen->allowed[0];
    errors = Vector::Constant(allowed.size(), infinity);
    const auto change = [&](std::size_t rungs_ago) {
      return pooled_difference(values.rbegin()[rungs_ago], values.rbegin()[rungs_ago + 1], allowed,
                               rough.size());
    };
    const bool is_erratic =
        model.has_switches() || !state->resolves_peak() || std::ranges::contains(rough, true);
    const Vector of_inputs = input_rule_error(*seen, 0, problem.tolerance);
    if (values.size() >= 3)
      errors = 0.02 * allowed + of_inputs +
               2 * change(0).cwiseMax((is_erratic ? 0.5 : 0.02) * change(1));
    if (values.size() >= 3 && (of_inputs.array() > allowed.array()).any())
      break;
    if ((errors.array() <= allowed.array()).all())
      break;
  }

  if (values.empty()) {
    results.shortfall =
        "the stationary state was not found within the limits on its box and its mesh";
    return;
  }
  if (!results.shortfall)
    results.shortfall = model.doubt;
  const auto names = problem.quantities();
  for (std::size_t k = 0; k < names.size(); ++k)
    results.estimates.push_back({names[k], infinity, values.back()[k], errors[k], allowed[k]});
  if (observer.wants_frames())
    observer.frame("solution", state->picture());
}

} // namespace rhoflow
