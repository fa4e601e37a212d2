#include "solvers/liouville/cubature.h"
#include "solvers/liouville/model.h"
#include "solvers/numerics/parallel.h"
#include "solvers/problem/input_error.h"

#include <boost/math/quadrature/gauss.hpp>

#include <format>
#include <ranges>

namespace rhoflow {
namespace {

/// With more inputs, the rule is quasi-random.
constexpr unsigned most_paneled_inputs = 3;
constexpr std::array first_panels{0U, 16U, 4U, 2U};

std::vector<double> panel_edges(const LocatedDensity &density, unsigned axis, unsigned n_panels,
                                const std::vector<double> &breaks = {}) {
  const LineLaw law = density.marginal(axis).tempered(0.25);
  return graded_edges([&](double x) { return law.share_below(x); }, density.box()[axis], n_panels,
                      breaks);
}

/// Eight Gauss points on each panel.
WeightedPoints panel_rule(const LocatedDensity &density, unsigned axis, unsigned n_panels) {
  using Gauss = boost::math::quadrature::gauss<double, 8>;
  const auto edges = panel_edges(density, axis, n_panels);
  std::vector<double> nodes;
  std::vector<double> weights;
  for (std::size_t panel = 0; panel + 1 < edges.size(); ++panel)
    for (std::size_t k = 0; k < Gauss::abscissa().size(); ++k)
      for (const double side : {-1, 1}) {
        const Interval span{edges[panel], edges[panel + 1]};
        nodes.push_back(span.at((1 + side * Gauss::abscissa()[k]) / 2));
        weights.push_back(span.width() * Gauss::weights()[k]);
      }
  return {as_vector(nodes), as_vector(weights)};
}

WeightedPoints product_rule(const LocatedDensity &density, unsigned n_panels) {
  std::vector<Vector> nodes;
  std::vector<Vector> weights;
  for (unsigned axis = 0; axis < density.dimension(); ++axis) {
    const WeightedPoints line = panel_rule(density, axis, n_panels);
    nodes.emplace_back(line.points);
    weights.push_back(line.weights);
  }
  return {tensor_points(nodes), tensor_points(weights).rowwise().prod()};
}

/// The parts of the unit that depend on the inputs alone, as formulas in those.
std::vector<Formula> input_parts(const MeanFieldProblem &problem) {
  const unsigned n_parameters = problem.n_unit_parameters();
  std::vector<Formula> renumbered(n_parameters);
  for (unsigned axis = 0; axis < problem.inputs.size(); ++axis)
    renumbered.push_back(Formula::variable(axis));
  const auto is_part = [&](const Formula &formula) {
    return !formula.is_constant() && formula.variables().front() >= n_parameters;
  };
  std::vector<Formula> parts;
  for (const auto &step : Tape(problem.unit).steps)
    if (!is_part(step.formula))
      for (const Formula &operand : step.formula.operands())
        if (is_part(operand))
          parts.push_back(operand.substitute(renumbered));
  return parts;
}

/// The integrals of all products of the target and the units at `y`.
Matrix products(const InputRule &rule, const Unit &unit, const Matrix &y) {
  constexpr std::size_t chunk_size = 2048;
  std::vector<Matrix> parts(n_chunks(rule.weights.size(), chunk_size));
  for_each_chunk(rule.weights.size(), chunk_size, [&](const Chunk &chunk) {
    Matrix values(1 + y.rows(), chunk.size);
    values << rule.targets.segment(chunk.first, chunk.size).transpose(),
        unit.values(y, rule.inputs.middleRows(chunk.first, chunk.size));
    values = finite_or_zero(values);
    parts[chunk.index] =
        values * rule.weights.segment(chunk.first, chunk.size).asDiagonal() * values.transpose();
  });
  return sum_in_order(parts);
}

double relative_change(const Matrix &coarse, const Matrix &fine) {
  const Index n = fine.rows() - 1;
  const Matrix change = (fine - coarse).cwiseAbs();
  const double target = fine(0, 0) + std::numeric_limits<double>::min();
  const double unit = fine.diagonal().tail(n).mean() + std::numeric_limits<double>::min();
  return std::max({change(0, 0) / target,
                   change.col(0).tail(n).mean() / (std::sqrt(target) * std::sqrt(unit)),
                   change.diagonal().tail(n).mean() / unit});
}

} // namespace

/// What the rules must heed if the target, the density or the unit has a feature in the inputs.
struct MeanFieldModel::RoughInputs {
  /// Up to three inputs: a cubature that gets this right under `density` does so for the mass, the
  /// target, its square and the unit's fixed features.
  std::optional<Integrand> guide;
  std::optional<Integrand> density;
  bool has_layers_in_unit = false; ///< Which move with y.
  /// With more inputs: the largest square of the target that could lie between the points.
  double hidden_square = 0;
};

void MeanFieldModel::examine_inputs(const Box &unit_box) {
  const auto &task = std::get<TargetFunction>(problem.task);
  const Box &box = input_density->box();
  const InputRule plain = quadrature(0, 1, 0);
  RoughInputs rough;
  if (box.size() > most_paneled_inputs) {
    // Along any one axis, the points lie closer than this.
    constexpr double n_gaps = 64;
    constexpr double tame_ratio = 10;
    constexpr std::size_t max_boxes = 2000;
    const Features features(task.target, box, n_gaps);
    const double seen = plain.targets.cwiseAbs().maxCoeff();
    // Bounds on the greatest size of a formula, as far as it passes what the points have seen.
    const auto greatest = [&](const Formula &formula, double at_points) {
      const Tape negated(-Formula::apply(Operation::abs, {formula}));
      const Interval least = minimum_of(negated, box, max_boxes, [&](Interval value) {
                               return value.lower > -at_points || value.lower > 1.2 * value.upper;
                             }).value;
      return Interval{-least.upper, -least.lower};
    };
    if (!features.is_empty()) {
      const Interval most = greatest(task.target, seen);
      // Kinks hide something only if they rise to a peak that no point is near.
      if (features.has_layers() || features.has_jumps() || most.lower > tame_ratio * seen)
        rough.hidden_square =
            std::pow(std::isfinite(most.upper) ? most.upper : tame_ratio * seen, 2);
    }
    const Features of_density(task.density, box, n_gaps);
    const double seen_density = input_density->values(plain.inputs).maxCoeff();
    if (!of_density.layers.found.empty() ||
        (!of_density.is_empty() &&
         greatest(task.density, seen_density).lower > tame_ratio * seen_density))
      doubt = "the input density has a narrow ramp or peak, which quasi-random points in more than "
              "three inputs may miss; use a data file";
    rough_inputs = std::make_shared<const RoughInputs>(std::move(rough));
    return;
  }

  // The widest gap between Gauss nodes is twice the mean.
  const double n_gaps = 4.0 * first_panels[box.size()];
  Box joint = unit_box;
  joint.append_range(box);
  std::vector<double> spacing(unit_box.size());
  for (const Interval side : box)
    spacing.push_back(side.width() / n_gaps);
  rough.has_layers_in_unit =
      !find_layers(std::span(&problem.unit, 1), joint, spacing).found.empty();

  Formula fixed_features;
  for (const Formula &part : input_parts(problem))
    if (!Features(part, box, n_gaps).is_empty()) {
      const double size =
          std::sqrt(plain.weights.dot(evaluate(Evaluator(part), plain.inputs).cwiseAbs2()));
      fixed_features = fixed_features + part * part / (std::isnormal(size) ? size * size : 1);
    }
  rough.density.emplace(task.density, box, n_gaps);
  const bool is_plain = rough.density->features.is_empty() && fixed_features.is_constant() &&
                        Features(task.target, box, n_gaps).is_empty() &&
                        bounds(Tape(task.target), box).is_bounded() &&
                        bounds(rough.density->tape, box).is_bounded();
  // The guide needs the target's size, which only a first cubature gets right.
  double size = std::sqrt(plain.weights.dot(plain.targets.cwiseAbs2()));
  for (int pass = 0; pass < 2 && !is_plain && std::isfinite(size); ++pass) {
    const Formula scaled = task.target / (size > 0 ? size : 1);
    const Formula shifted = scaled + 0.5;
    rough.guide.emplace(shifted * shifted + 0.25 + fixed_features, box, n_gaps);
    rough_inputs = std::make_shared<const RoughInputs>(rough);
    if (pass == 0) {
      const InputRule first = input_rule(Matrix(), 1, 0);
      size = std::sqrt(first.weights.dot(first.targets.cwiseAbs2()));
    }
  }
  rough_inputs = std::make_shared<const RoughInputs>(std::move(rough));
}

/// Each refinement doubles the panels along every axis or, beyond three inputs, takes four times
/// the quasi-random points. Panels with a feature are then split until they are good to `accuracy`.
InputRule MeanFieldModel::quadrature(unsigned refinement, double accuracy, Index max_points) const {
  const auto &task = std::get<TargetFunction>(problem.task);
  const unsigned dimension = input_density->dimension();
  double error = 0;
  const WeightedPoints all = blaming(keys::input_density, [&] {
    if (dimension > most_paneled_inputs)
      return input_density->rule(
          equally_weighted(Lattice(4096 << (2 * refinement), dimension).points(refinement)));
    const unsigned n_panels = first_panels[dimension] << refinement;
    WeightedPoints rule;
    if (rough_inputs && rough_inputs->guide) {
      std::vector<std::vector<double>> edges;
      for (unsigned axis = 0; axis < dimension; ++axis) {
        std::vector<double> breaks = rough_inputs->guide->breaks[axis];
        breaks.append_range(rough_inputs->density->breaks[axis]);
        // More would multiply the panels; the cubature splits at them where that matters.
        if (dimension > 1 && breaks.size() > n_panels)
          breaks.clear();
        edges.push_back(panel_edges(*input_density, axis, n_panels * 4 / 3, breaks));
      }
      Cubature cubature(*rough_inputs->guide, &*rough_inputs->density, refinement);
      cubature.add(grid_boxes(edges));
      // Half of the points evaluated belong to cells that were split.
      const Cubature::Sum sum =
          cubature.refine([&](const Cubature::Sum &sum) { return accuracy * sum.size; },
                          2.0 * max_points - cubature.n_points);
      error = 2 * sum.error / sum.size;
      rule = cubature.whole_rule();
    } else
      rule = product_rule(*input_density, n_panels);
    rule.weights.array() *= input_density->values(rule.points).array();
    rule.weights /= rule.weights.sum();
    return rule;
  });
  const Vector targets = evaluate(Evaluator(task.target), all.points);
  const Eigen::ArrayXd shares = all.weights.array() * finite_or_zero(targets).array().square();
  const double mean_square = shares.sum();
  constexpr double negligible = 1e-30;
  std::vector<Index> kept;
  for (Index i = 0; i < all.weights.size(); ++i)
    if (all.weights[i] > negligible || shares[i] > negligible * mean_square)
      kept.push_back(i);
  // N points all miss a set only if it holds less than 3 / N of them, 19 times in 20.
  if (rough_inputs && rough_inputs->hidden_square > 0)
    error = std::min(3 * rough_inputs->hidden_square / (targets.size() * mean_square), 1e300);
  InputRule rule{all.points(kept, Eigen::all), all.weights(kept), targets(kept), error};
  for (Index i = 0; i < rule.targets.size(); ++i)
    if (!std::isfinite(rule.targets[i]))
      throw InputError(keys::target, std::format("the formula is not a finite number at ({:n:.6g})",
                                                 Vector(rule.inputs.row(i))));
  return rule;
}

/// How far the rule is off in the mean squares of a few units, by cubatures fitted to each.
double MeanFieldModel::missed_of_units(const InputRule &rule, const Matrix &y,
                                       double accuracy) const {
  constexpr double max_points = 1e5;
  if (!rough_inputs->has_layers_in_unit)
    return 0;
  const Box &box = input_density->box();
  const auto integral = [&](const Formula &formula) {
    const Integrand integrand(formula, box, 4);
    Cubature cubature(integrand, &*rough_inputs->density, 0);
    cubature.add({box});
    return cubature.refine([&](const Cubature::Sum &sum) { return accuracy * sum.size; },
                           max_points);
  };
  const Cubature::Sum mass = integral(1);
  double missed = 0;
  double whole = std::numeric_limits<double>::min();
  for (Index row = 0; row < y.rows(); row += 1 + y.rows() / 8) {
    std::vector<Formula> arguments(y.row(row).begin(), y.row(row).end());
    for (unsigned axis = 0; axis < box.size(); ++axis)
      arguments.push_back(Formula::variable(axis));
    const Formula own = problem.periodically_continued(problem.unit).substitute(arguments);
    const Cubature::Sum exact = integral(own * own);
    const double seen =
        rule.weights.dot(finite_or_zero(evaluate(Evaluator(own), rule.inputs)).col(0).cwiseAbs2());
    missed += std::max(0.0, std::abs(exact.value - seen * mass.value) -
                                3 * (exact.error + seen * mass.error));
    whole += exact.value;
  }
  return missed / whole;
}

InputRule MeanFieldModel::input_rule(const PointsView &y, double accuracy, Index max_points) const {
  if (const auto *data = std::get_if<DataSet>(&problem.task))
    return {to_matrix(data->inputs),
            Vector::Constant(data->targets.size(), 1.0 / data->targets.size()),
            as_vector(data->targets)};

  if (max_points == 0)
    return quadrature(0, 1e-3, 1 << 14);
  accuracy = std::max(accuracy, 1e-14);
  const Matrix some_y = y(Eigen::seq(0, Eigen::last, 1 + y.rows() / 33), Eigen::all);
  const Index growth = problem.inputs.size() > most_paneled_inputs ? 4 : 1 << problem.inputs.size();
  Matrix coarse = products(quadrature(0, accuracy / 4, max_points), unit, some_y);
  for (unsigned refinement = 1;; ++refinement) {
    InputRule rule = quadrature(refinement, accuracy / 4, max_points);
    Matrix fine = products(rule, unit, some_y);
    const double by_bounds = std::max(rule.error, missed_of_units(rule, some_y, accuracy));
    const double by_change = relative_change(coarse, fine) / 2;
    // More panels do not help a cubature that round-off has stopped, as at a pole.
    const bool is_stuck = rough_inputs->guide && rule.error > std::max(accuracy, by_change);
    rule.error = std::max(by_bounds, by_change);
    if (rule.error <= accuracy)
      return rule;
    if (is_stuck || rule.weights.size() * growth > max_points || refinement == 12) {
      // Half the change is about twice the finer rule's error.
      rule.unresolved = std::max(by_bounds, by_change / 2);
      return rule;
    }
    coarse = std::move(fine);
  }
}

} // namespace rhoflow
