#include "solvers/fokker_planck/scout.h"

#include "solvers/fokker_planck/wells.h"
#include "solvers/problem/input_error.h"

namespace rhoflow::conforming {

Scout::Scout(const Model &model, const Start &start)
    : model(model), start(start), dynamics(model.problem), centre(start.centre()),
      depth(8 - std::log(std::max(model.problem.tolerance.value, 1e-13))) {
  const FokkerPlanckProblem &problem = model.problem;
  const int n_times = model.depends_on_time ? 7 : 1;
  for (int k = 0; k < n_times; ++k)
    sample_times.push_back(problem.period.value_or(model.last_finite_time()) * k / 6.3);

  double speed = 0;
  double nearest_wall = infinity;
  for (unsigned d = 0; d < model.dim; ++d) {
    const double spread = start.moments(Vec::unit(d)).second;
    for (const double sign : {-1.0, 1.0})
      speed = std::max(speed,
                       std::abs(push(centre + sign * spread * Vec::unit(d), Vec::unit(d)).first));
    const Interval side = model.domain[d];
    nearest_wall =
        std::min(nearest_wall, std::max(std::min(centre[d] - side.lower, side.upper - centre[d]),
                                        side.is_bounded() ? 0.2 * side.width() : 0));
  }
  // Until drift or a wall takes over, diffusion smooths faster than errors can arise.
  const double diffusivity = typical_diffusion();
  const double first = model.first_time();
  watch_time = std::min({first / 2, std::max(8 * diffusivity / (speed * speed), 0.0),
                         nearest_wall * nearest_wall / (2 * diffusivity)});
  if (!(watch_time > 0 && watch_time < infinity))
    watch_time = first > 0 && first < infinity ? first / 64 : 1;
  if (!model.is_gradient_flow)
    course = plot_course(model, start, watch_time / 10);
}

double Scout::typical_diffusion() const {
  double largest = 0;
  for (unsigned d = 0; d < model.dim; ++d) {
    const Vec axis = Vec::unit(d);
    largest =
        std::max(largest, push(centre + 0.5 * start.moments(axis).second * axis, axis).second);
  }
  return largest;
}

std::pair<double, double> Scout::push(const Vec &x, const Vec &direction) const {
  std::pair greatest{-infinity, 0.0};
  for (const double time : sample_times) {
    double speed = 0;
    double diffusivity = 0;
    for (unsigned i = 0; i < model.dim; ++i)
      for (unsigned j = 0; j < model.dim && direction[i] != 0; ++j) {
        speed += i == j ? direction[i] * dynamics.drift(x, time, i) : 0;
        diffusivity += direction[i] * direction[j] * dynamics.diffusion(x, time, i, j);
      }
    greatest = {std::max(greatest.first, speed), std::max(greatest.second, diffusivity)};
  }
  return greatest;
}

/// Marches outwards until the time is up, or the climb against the drift is too improbable.
double Scout::reach(const Vec &axis, const Vec &way, double room) const {
  const double from_hull = start.hull(axis).upper - dot(axis, centre);
  const double fallback = typical_diffusion();
  const double end_time =
      model.wants_limit() || model.problem.n_eigenvalues > 0 ? infinity : model.last_finite_time();
  const double scale = std::max({from_hull, std::sqrt(fallback * watch_time), 1e-30});
  // Given time, even a rare path crosses a barrier.
  const double barrier = depth + std::min(std::log1p(end_time / watch_time), 3 * depth);
  double climb = 0;
  double time = 0;
  double reached = from_hull;
  for (double distance = 0.02 * scale; distance < room && time < end_time && climb < barrier;) {
    if (distance > 1e6 * scale && end_time == infinity)
      return 4 * scale;
    const double step = 0.1 * distance;
    auto [speed, diffusivity] = push(centre + (distance + step / 2) * way, axis);
    diffusivity = diffusivity > 0 ? diffusivity : (speed == 0 ? 0 : fallback);
    if (distance > 1e12 * scale || (speed <= 0 && diffusivity == 0 && distance > from_hull))
      break;
    // A flow that is about to reach infinity: going further would only spoil the mesh.
    if (end_time < infinity && distance > from_hull && speed * time > 1e3 * distance)
      break;
    climb = diffusivity > 0 ? std::max(0.0, climb - speed * step / diffusivity) : 0;
    // Half of the start's tail counts as a head start.
    time += distance < from_hull / 2
                ? 0
                : step / (std::max(speed, 0.0) + 2 * depth * diffusivity / distance);
    distance += step;
    reached = climb < depth + 1 ? std::max(reached, distance) : reached;
  }
  return std::max(reached * 1.05, 0.5 * scale);
}

/// A flow that turns, or that passes noise from one variable to another, carries the density where
/// no ray from the start points.
void Scout::include_course(const Triad &axes, Box &box) const {
  for (unsigned d = 0; d < model.dim && model.dim > 1; ++d) {
    const bool diffuses = push(centre, axes[d]).second > 0;
    const double ray_margin = diffuses ? box[d].width() / 2 : infinity;
    Interval swept = start.hull(axes[d]);
    for (const Waypoint &waypoint : course) {
      const double margin = std::min(ray_margin, std::sqrt(2 * depth) * waypoint.spread(axes[d]));
      for (const double side : {-margin, margin})
        swept.include(std::clamp(dot(axes[d], waypoint.mean) + side, model.domain[d].lower,
                                 model.domain[d].upper));
    }
    // A ray meets no resistance where the drift is across it, so it may run much too far.
    const double slack = diffuses ? swept.width() : 0;
    if (course.size() > 1 && swept.width() > 0)
      box[d] = {std::clamp(box[d].lower, swept.lower - slack, swept.lower),
                std::clamp(box[d].upper, swept.upper, swept.upper + slack)};
  }
}

CellDemand Scout::first_demand(const Triad &axes, unsigned axis, Interval range, unsigned degree,
                               double growth) const {
  const auto [mean, spread] = start.moments(axes[axis]);
  std::vector<std::pair<double, double>> peaks; // (place, width)
  if (const double width =
          std::hypot(spread, std::sqrt(2 * push(centre, axes[axis]).second * watch_time));
      width > 0)
    peaks.emplace_back(mean, width);
  for (const Waypoint &waypoint : course)
    if (const double width = waypoint.thickness(axes.dual()[axis]);
        waypoint.time >= watch_time && width > 0)
      peaks.emplace_back(dot(axes[axis], waypoint.mean), std::max(width, 1e-3 * range.width()));
  return demand_for_size(range, [&](double x) {
    double size = range.width() / 4;
    for (const auto &[place, width] : peaks)
      size = std::min(size, std::hypot(0.35 * degree * width, growth * (x - place)));
    return size;
  });
}

Box Scout::working_box(const Triad &axes, double least_width, bool seeks_wells) const {
  const Triad ways = axes.dual();
  const bool is_moving = model.dim == 1 && model.depends_on_time;
  Box box;
  for (unsigned d = 0; d < model.dim; ++d) {
    const Interval side = model.domain[d];
    const double middle = dot(axes[d], centre);
    const double below = reach(-1 * axes[d], -1 * ways[d], middle - side.lower);
    const double above = reach(axes[d], ways[d], side.upper - middle);
    box.push_back({std::max(middle - below, side.lower), std::min(middle + above, side.upper)});
  }
  include_course(axes, box);
  const bool is_long = model.wants_limit() || model.last_finite_time() > 1000 * watch_time;
  if (seeks_wells && model.is_gradient_flow && (is_long || model.problem.n_eigenvalues > 0)) {
    if (const auto wells =
            box_of_wells(model, axes, box, depth * (model.problem.n_eigenvalues > 0 ? 1.25 : 1)))
      for (unsigned d = 0; d < model.dim; ++d) {
        box[d].include((*wells)[d].lower);
        box[d].include((*wells)[d].upper);
      }
    else if (model.wants_limit() && model.is_closed())
      throw InputError(keys::output_times,
                       "there is no stationary state, because exp(-potential / temperature) cannot "
                       "be normalised on the domain; remove inf, or add walls");
  }
  for (unsigned d = 0; d < model.dim; ++d) {
    const double width = box[d].width();
    const double added = std::max(0.0, least_width - width) / 2;
    const auto moved = [&](const Wall &wall, double end, double direction) {
      const double position = direction < 0 ? model.domain[d].lower : model.domain[d].upper;
      const bool is_needed = is_moving || wall.kind == WallKind::periodic ||
                             model.problem.n_eigenvalues > 0 ||
                             (wall.kind == WallKind::absorbing && model.wants_limit());
      const bool is_near = direction * (position - end) < 0.15 * width + added;
      return std::isfinite(position) && (is_needed || is_near) ? position : end + direction * added;
    };
    box[d] = {moved(model.problem.walls[d].lower, box[d].lower, -1),
              moved(model.problem.walls[d].upper, box[d].upper, 1)};
  }
  return box;
}

BoxPlan Scout::plan(unsigned degree, double least_width) const {
  BoxPlan plan{model.domain, model.periodic, {}, {}};
  Box box = working_box(plan.axes, least_width, true);
  std::array<bool, 3> has_walls{};
  for (unsigned d = 0; d < model.dim; ++d)
    has_walls[d] = std::isfinite(model.domain[d].lower) || std::isfinite(model.domain[d].upper);
  if (std::ranges::count(has_walls, true) < model.dim && model.dim > 1) {
    plan.axes =
        axes_along(find_interfaces(model.all_formulas(), {}, box).planes, model.dim, has_walls);
    if (plan.axes != Triad())
      box = working_box(plan.axes, least_width, true);
  }

  const auto &cells = model.problem.discretization.cells;
  for (unsigned d = 0; d < model.dim; ++d)
    plan.demands.push_back(
        cells.empty() ? first_demand(plan.axes, d, box[d], degree, least_width > 0 ? 1.2 : 0.6)
                      : CellDemand{{box[d].lower, box[d].upper}, {1.0 * cells[d]}});
  if (const auto *point = std::get_if<Point>(&model.problem.start); point)
    plan.wishes.emplace_back(*point);
  if (const auto &probes = model.problem.observables.probes; probes.size() <= 4 && cells.empty())
    for (const Point &probe : probes)
      plan.wishes.emplace_back(probe);
  return plan;
}

} // namespace rhoflow::conforming
