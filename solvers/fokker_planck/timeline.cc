#include "solvers/fokker_planck/timeline.h"

#include "solvers/analysis/bounds.h"
#include "solvers/fokker_planck/exponential.h"
#include "solvers/fokker_planck/mesh_jump.h"

namespace rhoflow::conforming {

std::vector<double> watch_times(double first, double last) {
  std::vector<double> times;
  for (double time = first; 1.3 * time < last; time *= time < 100 * first ? 2 : 4)
    times.push_back(time);
  return times;
}

double time_to_change(const Level &level, const Vector &change, double elapsed, double age) {
  const double size = total_size(*level.space, change);
  return size > 30 * level.accuracy ? std::min(elapsed / size, age) : 0;
}

Timeline::Timeline(const Level &level, double watch_time, Watcher watch)
    : level(level), watch_time(watch_time), watch(std::move(watch)), stepper(level, watch_time) {}

void Timeline::restart(double time) {
  mesh_time = time;
  is_empty = false;
  stepper.restart();
}

void Timeline::show(const Generator &generator, const Vector &u, double time) {
  if (!watch)
    return;
  Vector masses = generator.masses_of(u);
  watch(generator, u, time_to_change(level, masses - last_seen, time - last_seen_time, time));
  std::tie(last_seen, last_seen_time) = std::pair(std::move(masses), time);
}

/// Whether nothing moves at that time, as before dynamics that are switched on later.
static bool is_frozen(const Model &model, double time) {
  Box box = model.domain;
  box.push_back({time, time});
  return std::ranges::all_of(model.dynamics(), [&](const Formula &formula) {
    return magnitude(bounds(Tape(formula), box)).upper == 0;
  });
}

void Timeline::cross_smooth_span(Vector &masses, Interval span,
                                 const RadauStepper::StageVisitor &integrand) {
  const double margin = std::min(1e-12 * span.upper, 0.1 * span.width());
  const double unwatched = std::min(watch_time, span.width() * (span.lower < watch_time ? 2 : 0.5));
  std::tie(last_seen, last_seen_time) = std::pair(masses, span.lower);
  if (!integrand && level.model.is_constant_during({span.lower + margin, span.upper - margin})) {
    if (is_frozen(level.model, span.centre()))
      return;
    const Generator generator(level, span.centre(), Form::conservative);
    auto times = watch_times(unwatched, span.width());
    times.push_back(span.width());
    generator.absorb(masses);
    apply_exponential(generator, generator.state_with(masses), times,
                      [&](std::size_t k, const Vector &u) {
                        if (times[k] >= unwatched)
                          show(generator, u, span.lower + times[k]);
                        masses = generator.masses_of(u);
                      });
    return;
  }
  unsigned n_stages_seen = 0;
  stepper.advance(masses, span, [&](const Generator &generator, const Vector &u, double weight) {
    if (integrand)
      integrand(generator, u, weight);
    if (generator.time >= span.lower + unwatched && n_stages_seen++ % 8 == 0)
      show(generator, u, generator.time);
  });
}

void Timeline::jump_to(double time, Vector &masses) {
  const MeshJump jump = jump_mesh(level, mesh_time, time, masses);
  for (const unsigned side : {0, 1})
    if (jump.beyond_cut[side] > 0 && on_cut)
      on_cut(side, jump.beyond_cut[side]);
  // The steps before the jump say nothing about those after it.
  if (jump.has_jumped)
    stepper.restart();
  if (!jump.have_walls_met)
    mesh_time = time;
}

bool Timeline::is_part_of_jump(Interval span) const {
  // Within a shorter span, the time itself has fewer than seven digits.
  constexpr double briefest = 1e-9;
  return span.width() < std::min(briefest * span.upper, level.accuracy * watch_time) &&
         distance_moved(level, span.lower, span.upper) > least_jump(level);
}

void Timeline::advance(Vector &masses, Interval span, const RadauStepper::StageVisitor &integrand) {
  const auto is_gone = [&] {
    return is_empty = is_empty || surviving(*level.space, masses) < 1e-3 * level.accuracy;
  };
  auto stops = level.model.switch_times(span);
  stops.append_range(level.model.pulse_times(span));
  stops.push_back(span.upper);
  std::ranges::sort(stops);
  if (span.lower == 0)
    stepper.restart();
  for (double now = span.lower; const double stop : stops) {
    const bool is_last = stop == span.upper;
    if (!is_last && !is_empty && is_part_of_jump({now, stop})) {
      if (distance_moved(level, mesh_time, stop) < distance_moved(level, mesh_time, now))
        jump_to(now, masses);
      now = stop;
      continue;
    }
    if (stop - now <= switch_margin * stop ||
        (!is_last && span.upper - stop <= switch_margin / 2 * stop))
      continue;
    if (is_gone())
      return;
    jump_to(just_after(now), masses);
    if (is_gone())
      return;
    cross_smooth_span(masses, {std::exchange(now, stop), stop}, integrand);
    if (!is_gone())
      mesh_time = just_before(stop);
  }
}

std::optional<double> Timeline::meet_walls(Vector &masses, double time) const {
  if (!level.motion || is_empty || time == 0)
    return std::nullopt;
  double later = just_after(just_after(mesh_time));
  if (later > level.model.problem.period.value_or(infinity))
    later = just_after(0);
  bool has_jumped = false;
  const AxisWalls &walls = level.model.problem.walls[0];
  for (const auto &[wall, inward] : {std::pair(&walls.lower, 1), {&walls.upper, -1}}) {
    const auto at = [&](double t) { return inward * wall->position(std::array{0.0, t}); };
    has_jumped = has_jumped || (at(later) - at(mesh_time) > least_jump(level) &&
                                2 * at(time) > at(mesh_time) + at(later));
  }
  if (!has_jumped)
    return std::nullopt;
  return jump_mesh(level, mesh_time, later, masses).have_walls_met ? mesh_time : later;
}

} // namespace rhoflow::conforming
