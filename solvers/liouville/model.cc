#include "solvers/liouville/model.h"

#include "solvers/analysis/flaws.h"
#include "solvers/analysis/jumps.h"
#include "solvers/analysis/layers.h"
#include "solvers/analysis/switches.h"
#include "solvers/numerics/parallel.h"
#include "solvers/problem/input_error.h"

#include <format>
#include <numeric>

namespace rhoflow {
namespace {

double tail_share(const MeanFieldProblem &problem) {
  return std::max(1e-4 * problem.tolerance.value, 1e-17);
}

std::optional<LocatedDensity> locate_inputs(const MeanFieldProblem &problem) {
  const auto *function = std::get_if<TargetFunction>(&problem.task);
  if (!function)
    return std::nullopt;
  return blaming(keys::input_density, [&] {
    return LocatedDensity(function->density, function->box, tail_share(problem),
                          {{"the target's square", function->target * function->target}});
  });
}

/// The unit as a function of y at a low and a high input.
std::vector<Formula> outermost_units(const MeanFieldProblem &problem,
                                     const std::optional<LocatedDensity> &inputs) {
  constexpr double outer_share = 0.01;
  std::vector<Formula> units;
  for (const bool is_high : {false, true}) {
    std::vector<Formula> arguments;
    arguments.reserve(problem.n_unit_parameters());
    for (unsigned axis = 0; axis < problem.n_unit_parameters(); ++axis)
      arguments.push_back(Formula::variable(axis));
    if (inputs)
      for (unsigned axis = 0; axis < inputs->dimension(); ++axis)
        arguments.emplace_back(
            inputs->marginal(axis).quantile(is_high ? 1 - outer_share : outer_share).position);
    else {
      const Columns &data = std::get<DataSet>(problem.task).inputs;
      const auto [low, high] = std::ranges::minmax_element(data.front());
      for (const std::vector<double> &column : data)
        arguments.emplace_back(column[(is_high ? high : low) - data.front().begin()]);
    }
    units.push_back(problem.unit.substitute(arguments));
  }
  return units;
}

/// Training needs the mean squares of c and of the unit, which make up the kernel MF (19).
LocatedDensity locate_start(const MeanFieldProblem &problem,
                            const std::optional<LocatedDensity> &inputs) {
  const Formula c = Formula::variable(problem.n_unit_parameters());
  std::vector<LocatedDensity::Moment> moments{{problem.variables.back() + "^2", c * c}};
  for (const Formula &unit : outermost_units(problem, inputs))
    if (!bounds(Tape(unit), problem.domain).is_bounded())
      moments.push_back({"the unit's square", unit * unit});
  for (const Average &average : problem.observables.averages)
    moments.push_back({average.name, average.formula});
  return blaming(keys::initial_formula, [&] {
    return LocatedDensity(problem.initial_density, problem.domain, tail_share(problem), moments,
                          true);
  });
}

std::string point_text(const PointsView &points, Index row) {
  return std::format("({:n:.6g})", Vector(points.row(row)));
}

void require_finite(const Key &key, const Matrix &values, const PointsView &points) {
  for (Index i = 0; i < values.rows(); ++i)
    if (!values.row(i).allFinite())
      throw InputError(
          key, std::format("the formula is not a finite number at {}", point_text(points, i)));
}

/// A unit that jumps has a gradient that no training can follow.
void require_continuous_unit(const MeanFieldModel &model, const Matrix &y, const Matrix &x) {
  const MeanFieldProblem &problem = model.problem;
  Box box = model.initial_density.box();
  box.pop_back();
  std::vector<unsigned> moving(box.size());
  std::ranges::iota(moving, 0);
  box.append_range(model.input_box);
  if (const Jump jump = find_jump(problem.unit, box, moving); jump.exists == Truth::yes)
    throw InputError(keys::unit, std::format("the unit jumps at ({:n:.6g}), so gradient descent is "
                                             "not defined; kinks are fine",
                                             jump.point));

  for (unsigned axis = 0; axis < moving.size(); ++axis)
    if (problem.is_periodic(axis)) {
      Matrix side = y;
      side.col(axis).setConstant(problem.domain[axis].at(1e-12));
      const Matrix at_lower = model.unit.values(side, x);
      side.col(axis).setConstant(problem.domain[axis].at(1 - 1e-12));
      const double jump = (model.unit.values(side, x) - at_lower).cwiseAbs().maxCoeff();
      if (jump >
          std::max(1e-8, problem.tolerance.value) * model.unit.values(y, x).cwiseAbs().maxCoeff())
        throw InputError(keys::unit, std::format("{} is periodic, but the unit differs by {:.2g} "
                                                 "between its two corners",
                                                 problem.variables[axis], jump));
    }
}

/// Looks wherever the start and the law of the inputs have mass.
void require_sound_formulas(const MeanFieldModel &model) {
  const MeanFieldProblem &problem = model.problem;
  const Box &start_box = model.initial_density.box();
  for (const Average &average : problem.observables.averages)
    blaming(keys::averages, [&] {
      require_no_flaw(average.formula, start_box, problem.variables,
                      [&](const Flaw &flaw) { return problem.initial_density(flaw.point) > 0; });
    });

  const auto *function = std::get_if<TargetFunction>(&problem.task);
  const auto is_an_input = [&](const Flaw &flaw) {
    return !function || function->density(std::span(flaw.point).last(problem.inputs.size())) > 0;
  };
  Box box(start_box.begin(), start_box.end() - 1);
  if (function) {
    const Box &inputs = model.input_density->box();
    blaming(keys::target,
            [&] { require_no_flaw(function->target, inputs, problem.inputs, is_an_input); });
    box.append_range(inputs);
  } else
    for (const std::vector<double> &column : std::get<DataSet>(problem.task).inputs)
      box.push_back({column.front(), column.front()});
  std::vector<std::string> names(problem.variables.begin(), problem.variables.end() - 1);
  names.append_range(problem.inputs);
  blaming(keys::unit, [&] { require_no_flaw(problem.unit, box, names, is_an_input); });
}

/// Whether a layer makes the unit far steeper along y than its `usual_size` and lengths say.
/// Splines, meshes and time steps would all pass over it.
bool has_hidden_slope(const MeanFieldModel &model, const Box &box, double usual_size) {
  constexpr double hidden_ratio = 30;
  constexpr std::size_t max_boxes = 4000;
  const Index n_parameters = model.problem.n_unit_parameters();
  Vector spacing = Vector::Zero(box.size());
  spacing.head(n_parameters) = model.lengths.head(n_parameters) / hidden_ratio;
  const Layers layers = find_layers(std::span(&model.problem.unit, 1), box, as_span(spacing));
  for (const Layer &layer : layers.found)
    for (Index axis = 0; axis < n_parameters; ++axis) {
      const double limit = hidden_ratio * usual_size / model.lengths[axis];
      const Tape steepness(-Formula::apply(Operation::abs, {model.problem.unit.derivative(axis)}));
      const Minimum steepest = minimum_of(steepness, layer.hull, max_boxes,
                                          [&](Interval value) { return !value.contains(-limit); });
      // Bounds along a layer that moves with the input stay loose, so there a point must show it.
      const bool moves = layer.argument.variables().back() >= n_parameters;
      if ((moves ? steepest.value.upper : steepest.value.lower) < -limit)
        return true;
    }
  return false;
}

} // namespace

MeanFieldModel::MeanFieldModel(MeanFieldProblem problem_)
    : problem(std::move(problem_)), unit(problem), input_density(locate_inputs(problem)),
      initial_density(locate_start(problem, input_density)),
      probes(problem.observables.probes.size(), problem.inputs.size()) {
  for (Index k = 0; k < probes.rows(); ++k)
    probes.row(k) = as_vector(problem.observables.probes[k]);
  require_sound_formulas(*this);

  const WeightedPoints start = initial_points(256);
  const Index n_parameters = problem.n_unit_parameters();
  const Matrix y = start.points.leftCols(n_parameters);
  for (const Average &average : problem.observables.averages) {
    averages.push_back(problem.periodically_continued(average.formula));
    require_finite(keys::averages, evaluate(Evaluator(averages.back()), start.points),
                   start.points);
  }

  Box unit_box = bounding_box(y);
  if (input_density)
    examine_inputs(unit_box);
  const InputRule rule = input_rule(y, 1, 0);
  target_size = std::sqrt(rule.weights.dot(rule.targets.cwiseAbs2()));
  if (std::isinf(target_size))
    throw InputError(input_density ? keys::target : keys::data_file,
                     "the target's square, and so the loss, is beyond double precision");
  input_box = bounding_box(rule.inputs);
  const auto some = Eigen::seq(0, Eigen::last, 1 + rule.weights.size() / 257);
  const Matrix x = rule.inputs(some, Eigen::all);
  const std::vector<Matrix> tables = unit.values_and_gradient(y, x);
  for (const Matrix &table : tables)
    require_finite(keys::unit, table, y);
  require_finite(keys::probes, unit.values(y, probes).transpose(), probes);
  require_continuous_unit(*this, y, x);

  const Vector x_weights = rule.weights(some) / rule.weights(some).sum();
  const auto size_of = [&](const Matrix &table) {
    return std::sqrt(start.weights.dot(table.cwiseAbs2() * x_weights));
  };
  const double unit_size = size_of(tables[0]);
  if (!(unit_size > 0))
    throw InputError(keys::unit, "the unit is zero for all inputs wherever the initial density "
                                 "lies, so nothing would train");
  lengths = mean_deviations(start);
  for (Index axis = 0; axis < n_parameters; ++axis)
    if (const double slope = size_of(tables[1 + axis]); slope > 0)
      lengths[axis] = unit_size / slope;
  lengths[n_parameters] += target_size / unit_size;
  unit_box.append_range(input_box);
  if (has_hidden_slope(*this, unit_box, tables[0].cwiseAbs().maxCoeff()))
    doubt = "the unit has a ramp or a spike in its parameters that is too narrow to be followed";
}

WeightedPoints MeanFieldModel::initial_points(WeightedPoints unit_rule,
                                              double *formula_mass) const {
  return blaming(keys::initial_formula,
                 [&] { return initial_density.rule(std::move(unit_rule), formula_mass); });
}

WeightedPoints MeanFieldModel::initial_points(Index n_points) const {
  return initial_points(equally_weighted(Lattice(n_points, problem.dimension()).points(0)));
}

Vector MeanFieldModel::outputs(const PointsView &y, const VectorView &signed_weights,
                               const PointsView &x) const {
  constexpr std::size_t chunk_size = 512;
  Matrix parts(x.rows(), n_chunks(y.rows(), chunk_size));
  for_each_chunk(y.rows(), chunk_size, [&](const Chunk &chunk) {
    parts.col(chunk.index) = unit.values(y.middleRows(chunk.first, chunk.size), x).transpose() *
                             signed_weights.segment(chunk.first, chunk.size);
  });
  return parts.rowwise().sum();
}

Vector MeanFieldModel::decay_rates() const {
  return Vector::NullaryExpr(problem.dimension(), [&](Index axis) {
    return problem.is_periodic(axis) ? 0 : problem.noise.weight_decay;
  });
}

bool MeanFieldModel::has_switches() const {
  std::vector formulas{problem.unit};
  formulas.append_range(averages);
  return initial_density.has_features() ||
         std::ranges::any_of(formulas, [](const Formula &formula) {
           return !switching_functions(formula).empty();
         });
}

} // namespace rhoflow
