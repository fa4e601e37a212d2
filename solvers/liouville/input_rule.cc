#include "solvers/analysis/switches.h"
#include "solvers/liouville/model.h"
#include "solvers/numerics/parallel.h"
#include "solvers/problem/input_error.h"

#include <boost/math/quadrature/gauss.hpp>

#include <format>

namespace rhoflow {
namespace {

/// Eight Gauss points on each panel, with panel ends on the kinks of the target and the density.
WeightedPoints panel_rule(const TargetFunction &task, const LocatedDensity &density, unsigned axis,
                          unsigned n_panels) {
  using Gauss = boost::math::quadrature::gauss<double, 8>;
  const Interval range = density.box()[axis];
  const LineLaw law = density.marginal(axis).tempered(0.25);
  const auto breaks = switch_positions(task.target + task.density, axis, range);
  const auto edges =
      graded_edges([&](double x) { return law.share_below(x); }, range, n_panels, breaks);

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

WeightedPoints product_rule(const TargetFunction &task, const LocatedDensity &density,
                            unsigned n_panels) {
  std::vector<Vector> nodes;
  std::vector<Vector> weights;
  for (unsigned axis = 0; axis < density.dimension(); ++axis) {
    const WeightedPoints line = panel_rule(task, density, axis, n_panels);
    nodes.emplace_back(line.points);
    weights.push_back(line.weights);
  }
  WeightedPoints rule{tensor_points(nodes), tensor_points(weights).rowwise().prod()};
  rule.weights.array() *= density.values(rule.points).array();
  rule.weights /= rule.weights.sum();
  return rule;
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

/// Each refinement doubles the panels along every axis or, beyond three inputs, takes four times
/// the quasi-random points.
InputRule MeanFieldModel::quadrature(unsigned refinement) const {
  const auto &task = std::get<TargetFunction>(problem.task);
  const unsigned dimension = input_density->dimension();
  constexpr std::array first_panels{0U, 16U, 4U, 2U};
  const WeightedPoints all = blaming(keys::input_density, [&] {
    if (dimension < first_panels.size())
      return product_rule(task, *input_density, first_panels[dimension] << refinement);
    return input_density->rule(
        equally_weighted(Lattice(4096 << (2 * refinement), dimension).points(refinement)));
  });
  std::vector<Index> kept;
  for (Index i = 0; i < all.weights.size(); ++i)
    if (all.weights[i] > 1e-30)
      kept.push_back(i);
  InputRule rule{all.points(kept, Eigen::all), all.weights(kept), {}};
  rule.targets = evaluate(Evaluator(task.target), rule.inputs);
  for (Index i = 0; i < rule.targets.size(); ++i)
    if (!std::isfinite(rule.targets[i]))
      throw InputError(keys::target, std::format("the formula is not a finite number at ({:n:.6g})",
                                                 Vector(rule.inputs.row(i))));
  return rule;
}

InputRule MeanFieldModel::input_rule(const PointsView &y, double accuracy, Index max_points) const {
  if (const auto *data = std::get_if<DataSet>(&problem.task))
    return {to_matrix(data->inputs),
            Vector::Constant(data->targets.size(), 1.0 / data->targets.size()),
            as_vector(data->targets)};

  InputRule rule = quadrature(0);
  if (max_points == 0)
    return rule;
  const Matrix some_y = y(Eigen::seq(0, Eigen::last, 1 + y.rows() / 33), Eigen::all);
  Matrix coarse = products(rule, unit, some_y);
  const Index growth = problem.inputs.size() > 3 ? 4 : 1 << problem.inputs.size();
  for (unsigned refinement = 1;; ++refinement) {
    rule = quadrature(refinement);
    Matrix fine = products(rule, unit, some_y);
    rule.error = relative_change(coarse, fine) / 2;
    if (rule.error <= std::max(accuracy, 1e-14) || rule.weights.size() * growth > max_points ||
        refinement == 12)
      return rule;
    coarse = std::move(fine);
  }
}

} // namespace rhoflow
