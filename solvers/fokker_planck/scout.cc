#include "solvers/fokker_planck/scout.h"

#include "solvers/fokker_planck/far_interest.h"
#include "solvers/fokker_planck/refinement.h"
#include "solvers/fokker_planck/traps.h"
#include "solvers/fokker_planck/working_box.h"
#include "solvers/problem/input_error.h"

#include <format>

namespace rhoflow::conforming {

namespace {

/// Wells up to this much lighter than what the mass needs may matter to an average.
constexpr double spare_well_depth = 100;

Formula height_of(const Model &model) {
  return model.problem.potential / *model.problem.temperature;
}

bool encloses(const Box &outer, const Box &inner) {
  return std::ranges::equal(outer, inner, [](const Interval &a, const Interval &b) {
    return a.lower <= b.lower && b.upper <= a.upper;
  });
}

} // namespace

Scout::Scout(const Model &model, const Start &start, Rarity rarity)
    : model(model), start(start), rarity(rarity), dynamics(model.problem), centre(start.centre()),
      mass_depth(8 - std::log(std::max(model.problem.tolerance.value, 1e-13))) {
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
double Scout::reach(const Vec &axis, const Vec &way, double room, double depth) const {
  // The start's own tail is taken to be Gaussian.
  const double from_hull =
      (start.hull(axis).upper - dot(axis, centre)) * std::sqrt(depth / mass_depth);
  const double fallback = typical_diffusion();
  const double end_time =
      model.wants_limit() || model.problem.n_eigenvalues > 0 ? infinity : model.last_finite_time();
  const double scale = std::max({from_hull, std::sqrt(fallback * watch_time), 1e-30});
  // Given time, even a rare path crosses a barrier.
  const double barrier = depth + std::min(std::log1p(end_time / watch_time), 3 * depth);
  double climb = 0;
  double time = 0;
  double reached = from_hull;
  double noise_length = 0; // ∫ dx / √D, in which the noise is the same everywhere.
  // At a point of rest, the drift says nothing about how near the slopes are.
  const auto is_up_a_slope = [&](double distance) {
    const auto [speed, diffusivity] = push(centre + distance * way, axis);
    return diffusivity > 0 && -speed * distance > diffusivity;
  };
  double distance = 0.02 * scale;
  while (distance < room && distance > std::max(from_hull, 1e-9 * scale) && is_up_a_slope(distance))
    distance /= 4;
  while (distance < room && time < end_time && climb < barrier) {
    // The solver finds out step by step how heavy a tail is.
    if (distance > 1e6 * scale && end_time == infinity && depth <= mass_depth)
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
    noise_length +=
        diffusivity > 0 ? (noise_length > 0 ? step : distance) / std::sqrt(diffusivity) : 0;
    // Noise that has been weaker on the way slows the rare paths down.
    const double spreading =
        diffusivity > 0 ? std::min(diffusivity / distance, std::sqrt(diffusivity) / noise_length)
                        : 0;
    time += distance < from_hull / 2 ? 0 : step / (std::max(speed, 0.0) + 2 * depth * spreading);
    distance += step;
    reached = climb < depth + 1 ? std::max(reached, distance) : reached;
  }
  return std::max(reached * 1.05, std::min(0.5 * scale, climb < barrier ? infinity : distance));
}

/// A flow that turns, or that passes noise from one variable to another, carries the density where
/// no ray from the start points.
void Scout::include_course(const Triad &axes, double depth, Box &box) const {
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
                               double growth, std::vector<Vec> &wishes) const {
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
  const auto size_at = [&](double x) {
    double size = range.width() / 4;
    for (const auto &[place, width] : peaks)
      size = std::min(size, std::hypot(0.35 * degree * width, growth * (x - place)));
    return size;
  };
  // A well that is much narrower than the gaps between the nodes would show on none of them.
  for (const Well &well : wells ? std::span(wells->found) : std::span<Well>()) {
    const Interval side = projected_box(well.place, axes)[axis];
    if (!well.is_endless && range.contains(side.centre()) &&
        size_at(side.centre()) > 4 * degree * side.width() &&
        (well.depth < mass_depth || !model.problem.observables.averages.empty())) {
      peaks.emplace_back(side.centre(), side.width() * (well.depth < mass_depth ? 1 : 4));
      wishes.emplace_back(centre_of(well.place));
    }
  }
  return demand_for_size(range, size_at);
}

const Wells &Scout::wells_around(const Box &seed) const {
  if (wells)
    return *wells;
  const Formula height = height_of(model);
  const bool has_averages = !model.problem.observables.averages.empty();
  wells = find_wells(height, model.domain, seed,
                     1.25 * mass_depth + (has_averages ? spare_well_depth : 0));
  if (wells->is_complete)
    return *wells;
  // In a rugged landscape, the mesh has to see to the wells that it covers.
  Box covered = seed;
  if (const auto basin = basin_around(height, model.domain, seed, centre, 1.25 * mass_depth))
    include_box(covered, *basin);
  return *(wells = find_outer_wells(height, model.domain, covered, mass_depth));
}

bool Scout::include_wells(const Triad &axes, double depth, Box &box) const {
  const Formula height = along_axes(height_of(model), axes, model.dim);
  const bool is_timeless = model.wants_limit() || model.problem.n_eigenvalues > 0;
  // Beyond the drift's reach, only diffusion leads to a well.
  const double farthest =
      is_timeless ? infinity
                  : std::sqrt(4 * depth * *model.problem.temperature * model.last_finite_time());
  Box within_reach = box;
  for (Interval &side : within_reach)
    side = {side.lower - farthest, side.upper + farthest};
  Box all = box;
  const auto add_basin = [&](const Box &seed, const Vec &known, double rise) {
    const auto basin = basin_around(height, model.domain, seed, known, rise);
    if (basin)
      include_box(all, *basin);
    return basin.has_value();
  };
  if (!add_basin(box, axes.project(centre), depth))
    return false;
  for (const Well &well :
       wells_around(axes == Triad() ? box : region({}, depth, false).box).found) {
    const Box place = projected_box(well.place, axes);
    if (well.depth > depth || encloses(all, place) || !encloses(within_reach, place))
      continue;
    if (well.is_endless ||
        !add_basin(place, Vec(centre_of(place)), std::max(depth - well.depth, mass_depth)))
      return false;
  }
  box = std::move(all);
  return true;
}

void Scout::include_start_tails(const Triad &axes, Box &box) const {
  // At twice the distance of its hull, a Gaussian is far below this.
  const double heavy = std::exp(-2.3 * mass_depth);
  constexpr double far_out = 1e6;
  const auto *const formula = std::get_if<Formula>(&model.problem.start);
  const double time = model.problem.output_times.front();
  if (!formula || time == infinity || model.problem.observables.averages.empty())
    return;
  const Tape density(*formula);
  bool is_heavy = false;
  Box bulk;
  std::vector<Formula>
      carried; // Where the flow takes a far point by the first time, or less far in.
  for (unsigned d = 0; d < model.dim; ++d) {
    const double width = start.moments(Vec::unit(d)).second;
    bulk.push_back({centre[d] - width, centre[d] + width});
    double rate = infinity;
    for (const Vec &way : {Vec::unit(d), -1 * Vec::unit(d)}) {
      const double reach = start.hull(way).upper - dot(way, centre);
      const Vec beyond = centre + 2 * reach * way;
      if (!model.domain[d].contains(beyond[d]))
        continue;
      is_heavy = is_heavy || density(beyond) > heavy * start.peak();
      rate = std::min(rate, -push(centre + far_out * reach * way, way).first / (far_out * reach));
    }
    const double shrinkage = time > 0 && rate > 0 ? std::exp(-rate * time) : 1;
    carried.push_back(centre[d] + shrinkage * (Formula::variable(d) - centre[d]));
  }
  for (const Average &average :
       is_heavy ? std::span(model.problem.observables.averages) : std::span<const Average>()) {
    const Formula size = Formula::apply(Operation::abs, {average.formula.substitute(carried)});
    try {
      // The mass itself keeps the cover from chasing what is below the tolerance.
      const double usual = bounds(Tape(size), bulk).upper;
      const Formula integrand = (size + (std::isnormal(usual) ? usual : 1)) * *formula;
      include_box(
          box,
          projected_box(cover_density(integrand, model.domain, std::exp(-mass_depth)).hull, axes));
    } catch (const NotIntegrable &) {
      throw InputError(
          keys::averages,
          std::format("{} at t = {:g} is infinite, or out of reach, because the tail of the "
                      "initial density is too heavy; remove it, or add walls",
                      average.name, time));
    } catch (const FormulaError &) {
      continue; // The checks of the formulas name such a fault.
    }
  }
}

Scout::Region Scout::region(const Triad &axes, double depth, bool seeks_wells) const {
  const Triad ways = axes.dual();
  Region found;
  for (unsigned d = 0; d < model.dim; ++d) {
    const Interval side = model.domain[d];
    const double middle = dot(axes[d], centre);
    const double below = reach(-1 * axes[d], -1 * ways[d], middle - side.lower, depth);
    const double above = reach(axes[d], ways[d], side.upper - middle, depth);
    found.box.push_back(
        {std::max(middle - below, side.lower), std::min(middle + above, side.upper)});
  }
  include_course(axes, depth, found.box);
  const bool has_modes = model.problem.n_eigenvalues > 0;
  const bool is_long = model.wants_limit() || model.last_finite_time() > 1000 * watch_time;
  if (seeks_wells && model.is_gradient_flow && (is_long || has_modes))
    found.is_endless = !include_wells(axes, depth * (has_modes ? 1.25 : 1), found.box);
  return found;
}

Box Scout::working_box(const Triad &axes, double least_width, bool seeks_wells) const {
  auto [box, is_endless] = region(axes, mass_depth, seeks_wells);
  if (is_endless && model.wants_limit() && model.is_closed())
    throw InputError(keys::output_times,
                     "there is no stationary state, because exp(-potential / temperature) cannot "
                     "be normalised on the domain; remove inf, or add walls");
  if (seeks_wells && model.has_diffusion && may_need_traps(model, watch_time))
    include_traps(model, axes, centre, mass_depth, box);
  if (model.has_diffusion)
    box = box_of_interest(model, axes, box, mass_depth, rarity,
                          [&](double depth) { return region(axes, depth, seeks_wells).box; });
  if (model.has_diffusion)
    include_start_tails(axes, box);
  const bool is_moving = model.dim == 1 && model.depends_on_time;
  Box core; // What no overflow takes from the box.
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
    const double middle = dot(axes[d], centre);
    const bool has_moving_wall = !model.problem.walls[d].lower.position.is_constant() ||
                                 !model.problem.walls[d].upper.position.is_constant();
    core.push_back(has_moving_wall || model.periodic[d] ? box[d] : Interval{middle, middle});
  }
  return where_finite(model, axes, core, box);
}

FittedMesh Scout::first_mesh(double least_width) const {
  if (model.problem.mesh)
    return {model.all_formulas(), *model.problem.mesh, model.problem.discretization.cells};
  return {model.all_formulas(), plan(first_degree(model, true), least_width)};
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

  plan.origin = centre;
  for (unsigned d = 0; d < model.dim; ++d)
    plan.spread[d] = std::hypot(start.moments(plan.axes[d]).second,
                                std::sqrt(2 * typical_diffusion() * watch_time));
  const auto &cells = model.problem.discretization.cells;
  for (unsigned d = 0; d < model.dim; ++d)
    plan.demands.push_back(
        cells.empty()
            ? first_demand(plan.axes, d, box[d], degree, least_width > 0 ? 1.2 : 0.6, plan.wishes)
            : CellDemand{{box[d].lower, box[d].upper}, {1.0 * cells[d]}});
  if (const auto *point = std::get_if<Point>(&model.problem.start); point)
    plan.wishes.emplace_back(*point);
  if (const auto &probes = model.problem.observables.probes; probes.size() <= 4 && cells.empty())
    for (const Point &probe : probes)
      plan.wishes.emplace_back(probe);
  return plan;
}

} // namespace rhoflow::conforming
