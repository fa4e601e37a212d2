#include "solvers/fokker_planck/moving_mesh.h"

#include "solvers/analysis/switches.h"
#include "solvers/problem/input_error.h"

#include <format>

namespace rhoflow::conforming {
namespace {

constexpr unsigned place = 0;
constexpr unsigned time_index = 1;

Formula at_time(const Formula &formula, double time) {
  return formula.substitute(std::array{Formula::variable(place), Formula(time)});
}

/// The smooth piece of a formula that holds near x at time 0, continued to all times.
Formula branch_at(const Formula &formula, double x) {
  using enum Operation;
  const Point point{x, 0};
  return Tape(formula).fold<Formula>(
      [&](const Formula &part, const Formula &a, const Formula &b, const Formula &c) -> Formula {
        const Operation operation = part.operation();
        if (part.operands().empty() || !part.depends_on(place))
          return part;
        if (operation == abs)
          return a(point) < 0 ? -a : a;
        if (operation == min || operation == max)
          return (a(point) < b(point)) == (operation == min) ? a : b;
        if (operation == sign || operation == floor || operation == less || operation == less_equal)
          return part(point);
        return part.with_operands(a, b, c);
      });
}

/// The paths of the switches that are affine in x between other switches.
std::vector<Formula> kink_paths(const Model &model, Interval range) {
  std::vector<Formula> paths;
  for (const Formula &formula : model.dynamics())
    for (const Switch &one : switching_functions(formula)) {
      const Formula level_set = at_time(one.level_set(), 0);
      for (const double x :
           switch_positions(Formula::apply(Operation::abs, {level_set}), place, range)) {
        const Formula branch = branch_at(one.function, x);
        const Formula slope = branch.derivative(place);
        const double value = branch(Point{x, 0});
        const double level = one.at_integers ? std::round(value) : 0;
        if (!(std::abs(value - level) <= 1e-9 * std::abs(slope(Point{x, 0})) * range.width()))
          continue;
        if (!branch.depends_on(time_index))
          paths.emplace_back(x);
        else if (!slope.depends_on(place))
          paths.push_back((level - branch.substitute(std::array{Formula(0)})) / slope);
      }
    }
  return paths;
}

double horizon(const Model &model) {
  const double last = model.last_finite_time();
  return model.problem.period.value_or(last > 0 ? last * (model.wants_limit() ? 4 : 1) : 10);
}

} // namespace

MeshMotion::MeshMotion(std::vector<Formula> positions) {
  const auto start = [](const Formula &position) { return position(Point{0, 0}); };
  std::ranges::sort(positions, {}, start);
  const auto coincide = [&](const Formula &a, const Formula &b) {
    return start(b) - start(a) <= 1e-13 * std::abs(start(a)) + 1e-25;
  };
  positions.erase(std::unique(positions.begin(), positions.end(), coincide), positions.end());
  for (const Formula &position : positions)
    paths.push_back({Tape(position), Tape(position.derivative(time_index))});
}

std::optional<MeshMotion> MeshMotion::of(const Model &model, Interval range) {
  if (model.dim > 1)
    return std::nullopt;
  std::vector<Formula> walls;
  for (const Wall &wall : {model.problem.walls[0].lower, model.problem.walls[0].upper})
    if (wall.kind != WallKind::none)
      walls.push_back(wall.position);
  const bool walls_move = !std::ranges::all_of(walls, &Formula::is_constant);
  if (!walls_move && moving_interfaces(model).empty())
    return std::nullopt;

  std::vector<Formula> all = kink_paths(model, range);
  all.append_range(walls);
  if (MeshMotion motion(all); !all.empty() && motion.tracks(model, range))
    return motion;
  if (!walls_move)
    return std::nullopt;
  MeshMotion motion(walls);
  motion.has_kinks = false;
  return motion;
}

/// Whether the anchors keep their order, and every kink stays on one of them.
bool MeshMotion::tracks(const Model &model, Interval range) const {
  const auto start = anchors(0);
  constexpr int n_times = 2000;
  for (int k = 1; k <= n_times; ++k) {
    const double time = horizon(model) * k / n_times * (k < n_times ? 1 - 1e-4 * std::sin(k) : 1);
    const auto now = anchors(time);
    if (std::ranges::adjacent_find(now, std::greater_equal()) != now.end())
      return false;
    if (k % 50 != 1)
      continue;
    const Interval moved{range.lower + now.front() - start.front(),
                         range.upper + now.back() - start.back()};
    for (const Formula &formula : model.dynamics())
      for (const double x : switch_positions(at_time(formula, time), place, moved))
        if (std::ranges::none_of(now,
                                 [&](double y) { return std::abs(x - y) < 1e-11 * moved.width(); }))
          return false;
  }
  return true;
}

std::vector<double> MeshMotion::anchors(double time) const {
  std::vector<double> positions;
  positions.reserve(paths.size());
  for (const Path &path : paths)
    positions.push_back(path.position(std::array{0.0, time}));
  return positions;
}

Space MeshMotion::moved(Space space, double time) const {
  const auto start = anchors(0);
  const auto now = anchors(time);
  if (std::ranges::adjacent_find(now, [](double a, double b) { return !(a < b); }) != now.end())
    throw InputError(keys::upper_corner,
                     std::format("the walls meet, or a kink meets a wall, by t = {:g}", time));
  std::vector<double> speeds;
  speeds.reserve(paths.size());
  for (const Path &path : paths)
    speeds.push_back(path.speed(std::array{0.0, time}));

  const auto interpolate = [&](const std::vector<double> &values, double x) {
    const std::size_t after = std::ranges::upper_bound(start, x) - start.begin();
    if (after == 0 || after == start.size())
      return after == 0 ? values.front() : values.back();
    const double fraction = (x - start[after - 1]) / (start[after] - start[after - 1]);
    return std::lerp(values[after - 1], values[after], fraction);
  };
  for (const double x : space.points[0])
    space.mesh_velocity.push_back(interpolate(speeds, x));
  for (Patch &patch : space.mesh.patches)
    for (Vec &corner : std::span(patch.corners).first(2))
      corner[0] = interpolate(now, corner[0]) +
                  (corner[0] - std::clamp(corner[0], start.front(), start.back()));
  space.mesh.fuzz = 1e-13;
  space.update_geometry();
  return space;
}

std::vector<Formula> moving_interfaces(const Model &model) {
  std::vector<Formula> moving;
  for (const Formula &formula : model.dynamics())
    for (const Switch &one : switching_functions(formula))
      if (one.function.depends_on(model.dim) && one.function.variables().size() > 1)
        moving.push_back(one.level_set());
  return moving;
}

} // namespace rhoflow::conforming
