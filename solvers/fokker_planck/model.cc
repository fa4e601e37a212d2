#include "solvers/fokker_planck/model.h"

#include "meshes/interfaces.h"
#include "meshes/seams.h"
#include "solvers/analysis/bounds.h"
#include "solvers/analysis/identities.h"
#include "solvers/analysis/pulses.h"
#include "solvers/analysis/switches.h"
#include "solvers/numerics/parallel.h"
#include "solvers/problem/input_error.h"

#include <format>

namespace rhoflow::conforming {
namespace {

std::vector<Formula> varying(std::vector<Formula> formulas) {
  std::erase_if(formulas, [](const Formula &formula) { return formula.is_constant(); });
  return formulas.empty() ? std::vector{Formula(0)} : formulas;
}

std::vector<Formula> average_formulas(const FokkerPlanckProblem &problem) {
  std::vector<Formula> formulas;
  formulas.reserve(problem.observables.averages.size());
  for (const Average &average : problem.observables.averages)
    formulas.push_back(average.formula);
  return formulas;
}

/// The largest subformulas that use the time and nothing else.
std::vector<Formula> parts_in_time_alone(std::span<const Formula> formulas, unsigned time) {
  const Tape tape(formulas);
  std::vector<unsigned> uses(tape.steps.size());
  std::vector<bool> is_largest(tape.steps.size());
  constexpr unsigned in_time = 1;
  constexpr unsigned in_space = 2;
  for (std::size_t i = 0; i < tape.steps.size(); ++i) {
    const auto &[part, all_operands] = tape.steps[i];
    const auto operands = std::span(all_operands).first(part.operands().size());
    if (part.operation() == Operation::variable)
      uses[i] = part.variable_index() == time ? in_time : in_space;
    for (const unsigned operand : operands)
      uses[i] |= uses[operand];
    for (const unsigned operand : operands)
      is_largest[operand] = is_largest[operand] || uses[i] != in_time;
  }
  for (const unsigned result : tape.results)
    is_largest[result] = true;
  std::vector<Formula> parts;
  for (std::size_t i = 0; i < tape.steps.size(); ++i)
    if (uses[i] == in_time && is_largest[i])
      parts.push_back(tape.steps[i].formula);
  return parts;
}

/// Whether the potential has the same values on opposite periodic walls.
bool potential_wraps(const Model &model) {
  Box box = model.domain;
  for (Interval &side : box)
    if (!side.is_bounded())
      side = {std::clamp(-2.0, side.lower, side.upper - 1),
              std::clamp(2.0, side.lower + 1, side.upper)};
  for (unsigned axis = 0; axis < model.dim; ++axis) {
    const auto on_wall = [&](double fraction) {
      std::vector<Formula> point;
      point.reserve(model.dim);
      for (unsigned d = 0; d < model.dim; ++d)
        point.push_back(d == axis ? box[d].at(fraction) : Formula::variable(d));
      return model.problem.potential.substitute(point);
    };
    if (model.periodic[axis] && differ(on_wall(1e-14), on_wall(1 - 1e-14), box, 1e-11,
                                       1e-11 * *model.problem.temperature) != Truth::no)
      return false;
  }
  return true;
}

} // namespace

std::vector<Formula> velocity_formulas(const FokkerPlanckProblem &problem,
                                       const Formula &potential) {
  const unsigned dim = problem.dimension();
  std::vector<Formula> velocity = problem.force;
  for (unsigned i = 0; i < dim; ++i) {
    velocity[i] = velocity[i] - potential.derivative(i);
    for (unsigned j = 0; j < dim; ++j)
      velocity[i] = velocity[i] - problem.diffusion[i * dim + j].derivative(j);
  }
  return velocity;
}

Sampler::Sampler(std::vector<Formula> any_formulas, const Key &key)
    : formulas(std::move(any_formulas)), key(&key), evaluator(varying(formulas)) {}

std::vector<Samples> Sampler::operator()(const Columns &points, double time) const {
  const std::size_t n_points = points[0].size();
  Columns values;
  for (const Formula &formula : formulas)
    if (!formula.is_constant())
      values.emplace_back(n_points);
  for_each_chunk(values.empty() ? 0 : n_points, 8192, [&](const Chunk &chunk) {
    std::vector<Argument> arguments;
    for (const auto &column : points)
      arguments.emplace_back(&column[chunk.first]);
    arguments.emplace_back(time);
    std::vector<double *> results;
    results.reserve(values.size());
    for (auto &column : values)
      results.push_back(&column[chunk.first]);
    evaluator(arguments, chunk.size, results);
  });

  for (const auto &column : values) {
    const auto bad = std::ranges::find_if(column, [](double x) { return !std::isfinite(x); });
    if (bad == column.end())
      continue;
    Point place;
    for (const auto &coordinates : points)
      place.push_back(coordinates[bad - column.begin()]);
    throw InputError(*key, std::format("the formula or its slope is {} at ({:n:.6g}){}",
                                       std::isnan(*bad) ? "undefined" : "infinite", place,
                                       time > 0 ? std::format(" when t = {:.6g}", time) : ""));
  }
  std::vector<Samples> samples;
  samples.reserve(formulas.size());
  auto next = values.begin();
  for (const Formula &formula : formulas)
    samples.emplace_back(formula.is_constant() ? std::vector{formula.constant_value()}
                                               : std::move(*next++));
  return samples;
}

Model::Model(const FokkerPlanckProblem &problem)
    : problem(problem), dim(problem.dimension()),
      velocity(velocity_formulas(problem, problem.potential),
               problem.potential.is_constant() ? keys::force : keys::potential),
      force(velocity_formulas(problem, 0), keys::force),
      diffusion(problem.diffusion, keys::diffusion),
      potential({problem.potential}, keys::potential),
      averages(average_formulas(problem), keys::averages) {
  const Point at_start(dim + 1);
  for (unsigned axis = 0; axis < dim; ++axis) {
    const auto &[lower, upper] = problem.walls[axis];
    domain.push_back({lower.position(at_start), upper.position(at_start)});
    periodic[axis] = lower.kind == WallKind::periodic;
    for (const int is_upper : {0, 1})
      if ((is_upper == 1 ? upper : lower).kind == WallKind::absorbing) {
        exit_names.push_back(problem.variables[axis] + (is_upper == 1 ? "_upper" : "_lower"));
        absorbing_walls.push_back(2 * axis + is_upper);
      }
  }
  for (std::size_t k = 0; problem.mesh && k < problem.mesh->boundaries.size(); ++k)
    if (problem.mesh->boundaries[k].absorbs) {
      std::ranges::replace(exit_names.emplace_back(problem.mesh->boundaries[k].name), ' ', '_');
      absorbing_walls.push_back(k);
    }

  time_dependent_parts = parts_in_time_alone(dynamics_and_walls(), dim);
  has_diffusion = !std::ranges::all_of(problem.diffusion, [](auto &d) { return d.equals(0); });
  depends_on_time = !time_dependent_parts.empty();
  if (depends_on_time)
    pulses = find_pulses(dynamics_and_walls(), domain, {0, horizon()});
  for (const Formula &entry : problem.diffusion)
    for (const Switch &one : switching_functions(entry))
      diffusion_may_jump |= one.may_jump && one.function.variables().front() < dim;
  for (const auto &step : Tape(problem.potential).steps)
    potential_has_roots |= is_root(step.formula);
  has_free_energy = problem.temperature &&
                    std::ranges::all_of(problem.force, [](auto &f) { return f.equals(0); });
  is_gradient_flow = has_free_energy && *problem.temperature > 0 && !depends_on_time &&
                     potential_wraps(*this) &&
                     (!problem.mesh ||
                      agrees_across_seams(*problem.mesh, problem.potential, *problem.temperature));
  require_well_posed_limit();
}

void Model::require_well_posed_limit() const {
  if (!has_diffusion && problem.n_eigenvalues > 0)
    throw InputError(keys::eigenvalues, "decay rates need some diffusion");
  if (!has_diffusion && problem.mesh)
    throw InputError(keys::mesh_file, "with no diffusion the domain must be a box");
  if (!has_diffusion && problem.period && wants_limit() && is_closed())
    throw InputError(keys::period, "an average over a cycle needs some diffusion");
  if (depends_on_time && problem.n_eigenvalues > 0)
    throw InputError(keys::eigenvalues, "decay rates are defined only when nothing depends on t");
  if (wants_limit() && is_closed() && !problem.period && !settling_time())
    throw InputError(keys::output_times,
                     "there is no stationary state, because the dynamics keep changing with t; "
                     "remove inf or, if they repeat, set Dynamics/Period");
}

std::vector<Formula> Model::dynamics() const {
  std::vector<Formula> formulas{problem.potential};
  formulas.append_range(problem.force);
  formulas.append_range(problem.diffusion);
  return formulas;
}

std::vector<Formula> Model::dynamics_and_walls() const {
  std::vector<Formula> formulas = dynamics();
  for (const auto &[lower, upper] : problem.walls)
    formulas.insert(formulas.end(), {lower.position, upper.position});
  return formulas;
}

std::vector<Formula> Model::all_formulas() const {
  std::vector<Formula> formulas = dynamics();
  // On a line the mesh starts on the moving kinks, and goes along with them.
  for (const Formula &formula : dim == 1 && depends_on_time ? dynamics() : std::vector<Formula>())
    for (const Switch &one : switching_functions(formula))
      formulas.push_back(Formula::apply(Operation::abs, {one.level_set().substitute(std::array{
                                                            Formula::variable(0), Formula(0)})}));
  // A narrow start soon spreads, so the mesh follows only where it is not smooth.
  if (const auto *start = std::get_if<Formula>(&problem.start)) {
    for (const Switch &one : switching_functions(*start))
      formulas.push_back(Formula::apply(Operation::abs, {one.level_set()}));
    for (const auto &step : Tape(*start).steps)
      if (is_root(step.formula))
        formulas.push_back(step.formula);
  }
  formulas.append_range(average_formulas(problem));
  return formulas;
}

std::vector<double> Model::switch_times(Interval range) const {
  std::vector<double> times;
  for (const Formula &part : time_dependent_parts)
    times.append_range(switch_positions(part, dim, range));
  // The density at a probe, which a cycle average integrates, has a kink when one passes by.
  for (const Point &probe :
       problem.period &&wants_limit() ? problem.observables.probes : std::vector<Point>())
    for (const Formula &formula : dynamics())
      times.append_range(switch_positions(
          formula.substitute(std::vector<Formula>(probe.begin(), probe.end())), dim, range));
  // Mass is absorbed before closing walls meet, and no step may pass that time.
  const Formula width = problem.walls[0].upper.position - problem.walls[0].lower.position;
  times.append_range(switch_positions(Formula::apply(Operation::abs, {width}), dim, range));
  std::ranges::sort(times);
  return times;
}

std::vector<double> Model::pulse_times(Interval range) const {
  if (!depends_on_time)
    return {};
  if (range.upper > horizon())
    return find_pulses(dynamics_and_walls(), domain, range);
  return {std::ranges::upper_bound(pulses, range.lower),
          std::ranges::upper_bound(pulses, range.upper)};
}

bool Model::is_constant_during(Interval range) const {
  const Box box(dim + 1, range);
  return std::ranges::all_of(time_dependent_parts, [&](const Formula &part) {
    const Interval values = bounds(Tape(part), box);
    return values.width() <= 1e-15 * std::abs(values.lower) && values.is_bounded();
  });
}

std::optional<double> Model::settling_time() const {
  if (!depends_on_time)
    return 0;
  constexpr double forever = 1e60;
  for (double time = 1e-15 * 0x1p-50; time < 1e30; time *= 2)
    if (is_constant_during({time, forever}))
      return time;
  return std::nullopt;
}

double Model::first_time() const {
  const auto first = std::ranges::upper_bound(problem.output_times, 0.0);
  return first == problem.output_times.end() ? 0 : *first;
}

double Model::last_finite_time() const {
  const auto end = std::ranges::lower_bound(problem.output_times, infinity);
  return end == problem.output_times.begin() ? 0 : end[-1];
}

std::optional<unsigned> Model::exit_of(int wall) const {
  const auto found = std::ranges::find(absorbing_walls, wall);
  if (found == absorbing_walls.end())
    return std::nullopt;
  return found - absorbing_walls.begin();
}

} // namespace rhoflow::conforming
