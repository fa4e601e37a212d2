#include "solvers/fokker_planck/soundness.h"

#include "meshes/grid.h"
#include "solvers/analysis/flaws.h"
#include "solvers/analysis/identities.h"
#include "solvers/analysis/jumps.h"
#include "solvers/analysis/pulses.h"
#include "solvers/analysis/switches.h"
#include "solvers/fokker_planck/coefficients.h"
#include "solvers/problem/input_error.h"

#include <format>
#include <ranges>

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

/// The start, and the switches and pulses of those parts in t that have nothing periodic in them.
std::vector<double> single_events(const Formula &formula, unsigned time, Interval range) {
  using enum Operation;
  const Tape tape(formula);
  const auto are_plain = tape.fold_steps<int>([&](const Formula &part, int a, int b, int c) -> int {
    if (part.operands().empty())
      return part.is_constant() || part.variable_index() == time;
    const std::array operands{a, b, c};
    return !std::ranges::contains(std::array{sin, cos, tan, mod, floor}, part.operation()) &&
           !std::ranges::contains(std::span(operands).first(part.operands().size()), 0);
  });
  std::vector<double> times{0};
  for (const auto &[step, is_plain] : std::views::zip(tape.steps, are_plain))
    if (is_plain != 0 && !step.formula.operands().empty()) {
      times.append_range(switch_positions(step.formula, time, range));
      times.append_range(find_pulses({&step.formula, 1}, Box(time), range));
    }
  std::ranges::sort(times);
  times.erase(std::ranges::unique(times).begin(), times.end());
  return times;
}

std::vector<std::string> names_with_time(const Model &model) {
  std::vector<std::string> names = model.problem.variables;
  names.emplace_back("t");
  return names;
}

} // namespace

Interval require_sound_walls(const Model &model) {
  Interval times{0, model.horizon()};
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

std::vector<const Key *> require_sound_formulas(const Model &model, const Box &box, Interval times,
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
  std::vector<const Key *> unsettled;
  const auto require = [&](const Key &key, const std::vector<Formula> &formulas) {
    // Paths go round a point that repels them, such as the centre of 1/r^2.
    const auto matters = [&](const Flaw &flaw) {
      const bool is_avoided = &key == &keys::force || (&key == &keys::potential && flaw.value > 0);
      return !(flaw.is_isolated && is_avoided) && is_inside(flaw);
    };
    bool is_settled = true;
    for (const Formula &formula : formulas)
      is_settled &= blaming(key, [&] {
        return require_no_flaw(formula, with_time, names_with_time(model), matters);
      });
    if (!is_settled)
      unsettled.push_back(&key);
  };
  require(keys::potential, {problem.potential});
  require(keys::force, problem.force);
  require(keys::diffusion, problem.diffusion);
  require(keys::averages, formulas_of(problem.observables.averages));
  if (!imported && problem.temperature.value_or(-1) >= 0)
    return unsettled;
  const Space space(imported ? *imported : uniform_mesh(box), 2);
  require_sound_diffusion(model, space, times);
  if (!imported)
    return unsettled;
  // A search of the box may miss the mesh's own extremes.
  for (const Sampler *sampler : {&model.potential, &model.force, &model.averages})
    (*sampler)(space.points, 0);
  if (const auto *start = std::get_if<Formula>(&problem.start))
    require_sound_start(model, *start, space);
  return unsettled;
}

bool require_continuous_potential(const Model &model, Box box) {
  const std::vector<unsigned> moving(std::from_range, std::views::iota(0U, model.dim));
  box.push_back({0, model.horizon()});
  const Jump jump = find_jump(model.problem.potential, box, moving);
  if (jump.exists == Truth::yes)
    throw InputError(
        keys::potential,
        std::format("the potential jumps at ({:n:.6g}); it may have kinks, but must be "
                    "continuous in space, so replace the jump by a steep ramp",
                    std::span(jump.point).first(model.dim)));
  return jump.exists == Truth::no;
}

bool require_stated_period(const Model &model, Box box) {
  const std::optional<double> period = model.problem.period;
  if (!period)
    return true;
  std::vector<Formula> later;
  for (unsigned d = 0; d <= model.dim; ++d)
    later.push_back(Formula::variable(d) + (d == model.dim ? *period : 0));
  // The solver follows the first cycle only. It is compared with the next ones, and so are the
  // cycles around each event that happens just once.
  const double share = std::max(1e-10, 10 * model.problem.tolerance.value);
  const Interval all{0, model.wants_limit() ? 1e9 * *period : model.last_finite_time()};
  box.emplace_back();
  bool is_known = true;
  for (const Formula &formula : model.dynamics_and_walls())
    for (const double time : formula.depends_on(model.dim) ? single_events(formula, model.dim, all)
                                                           : std::vector<double>()) {
      box.back() = {std::max(time - 2 * *period, 0.0), time + 3 * *period};
      const Truth differs = differ(formula, formula.substitute(later), box, share);
      if (differs == Truth::yes)
        throw InputError(keys::period,
                         std::format("the dynamics do not repeat after {:.12g}", *period));
      is_known &= differs == Truth::no;
    }
  return is_known;
}

} // namespace rhoflow::conforming
