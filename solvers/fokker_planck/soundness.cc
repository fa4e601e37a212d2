#include "solvers/fokker_planck/soundness.h"

#include "meshes/grid.h"
#include "solvers/analysis/flaws.h"
#include "solvers/analysis/switches.h"
#include "solvers/fokker_planck/coefficients.h"
#include "solvers/problem/input_error.h"

#include <format>

namespace rhoflow::conforming {
namespace {

Mesh uniform_mesh(const Box &box) {
  Grid grid{static_cast<unsigned>(box.size()), {}, {}};
  const int n = std::array{128, 16, 5}[grid.dim - 1];
  for (unsigned d = 0; d < grid.dim; ++d)
    for (int i = 0; i <= n; ++i)
      grid.lines[d].push_back(box[d].at(1.0 * i / n));
  return grid.mesh();
}

void require_sound_diffusion(const Model &model, const Space &space, Interval times) {
  const auto &walls = model.problem.walls[0];
  const bool varies =
      model.depends_on_time && (walls.lower.position + walls.upper.position).is_constant();
  for (int k = 0; k <= (varies ? 8 : 0); ++k)
    const Coefficients checked(model, space, times.at(k / 8.001));
}

/// The box around a mesh may hold places where the start is negative, but the mesh may not.
void require_sound_start(const Model &model, const Formula &start, const Space &space) {
  const Samples values = Sampler({start}, keys::initial_formula)(space.points, 0)[0];
  std::size_t lowest = 0;
  double peak = 0;
  for (std::size_t point = 0; point < space.n_points(); ++point) {
    lowest = values[point] < values[lowest] ? point : lowest;
    peak = std::max(peak, values[point]);
  }
  const Vec x = space.position(lowest);
  if (values[lowest] < -std::max(model.problem.tolerance.value, 1e-9) * peak)
    throw InputError(keys::initial_formula,
                     std::format("the formula is {:g} at ({:n:.6g}), but a density is not negative",
                                 values[lowest], std::span(x).first(model.dim)));
}

std::vector<std::string> names_with_time(const Model &model) {
  std::vector<std::string> names = model.problem.variables;
  names.emplace_back("t");
  return names;
}

} // namespace

Interval require_sound_walls(const Model &model) {
  Interval times{0, model.problem.period.value_or(model.last_finite_time())};
  const AxisWalls &walls = model.problem.walls[0];
  const Formula width = walls.upper.position - walls.lower.position;
  if (width.is_constant())
    return times;
  const Tape gap(width);
  for (const double time :
       switch_positions(Formula::apply(Operation::abs, {width}), model.dim, times))
    if (gap(std::array{0.0, time * (1 + 1e-9)}) < 0)
      times.upper = std::min(times.upper, time);
  if (model.is_closed() && times.upper < model.last_finite_time() &&
      gap(std::array{0.0, times.upper * (1 + 1e-9)}) < 0)
    throw InputError(keys::upper_corner, std::format("the walls meet at t = {:g}", times.upper));
  for (const Wall *wall : {&walls.lower, &walls.upper})
    if (!wall->position.is_constant())
      blaming(wall == &walls.lower ? keys::lower_corner : keys::upper_corner,
              [&] { require_no_flaw(wall->position, {{0, 0}, times}, names_with_time(model)); });
  return times;
}

void require_sound_formulas(const Model &model, const Box &box, Interval times,
                            const std::optional<Mesh> &imported) {
  const FokkerPlanckProblem &problem = model.problem;
  const auto is_inside = [&](const Flaw &flaw) {
    const AxisWalls &walls = problem.walls[0];
    if (imported)
      return locate(*imported, {flaw.point.begin(), flaw.point.end() - 1}).has_value();
    return walls.lower.position(flaw.point) <= flaw.point[0] &&
           flaw.point[0] <= walls.upper.position(flaw.point);
  };
  Box with_time = box;
  with_time.push_back(times);
  const auto require = [&](const Key &key, const std::vector<Formula> &formulas) {
    for (const Formula &formula : formulas)
      blaming(key, [&] { require_no_flaw(formula, with_time, names_with_time(model), is_inside); });
  };
  require(keys::potential, {problem.potential});
  require(keys::force, problem.force);
  require(keys::diffusion, problem.diffusion);
  require(keys::averages, formulas_of(problem.observables.averages));
  if (!imported && problem.temperature.value_or(-1) >= 0)
    return;
  const Space space(imported ? *imported : uniform_mesh(box), 2);
  require_sound_diffusion(model, space, times);
  if (!imported)
    return;
  // Segments across the box may miss the mesh's own extremes.
  for (const Sampler *sampler : {&model.potential, &model.force, &model.averages})
    (*sampler)(space.points, 0);
  if (const auto *start = std::get_if<Formula>(&problem.start))
    require_sound_start(model, *start, space);
}

} // namespace rhoflow::conforming
