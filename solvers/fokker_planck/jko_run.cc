#include "solvers/fokker_planck/jko_run.h"

#include <format>

namespace rhoflow::conforming {
namespace {

/// Cuts a span into stretches that deserve equally many steps. After the start or a switch, the
/// density changes on the scale of the time since, but no faster than it can be watched.
std::vector<double> stretch_ends(const Model &model, Interval span, double last_switch,
                                 double watch_time) {
  const double margin = std::min(1e-12 * span.upper, 0.1 * span.width());
  const double longest =
      model.is_constant_during({span.lower + margin, span.upper - margin})
          ? infinity
          : std::min(model.problem.period.value_or(infinity), model.last_finite_time()) / 16;
  const double scale = std::min(watch_time, 4 * longest);
  std::vector<double> ends;
  for (double now = span.lower; now < span.upper; ends.push_back(now)) {
    const double age = now - last_switch;
    const double length = std::min(longest, 0.7 * std::sqrt((age + scale / 8) * (age + scale)));
    now = now + 1.4 * length < span.upper ? now + length : span.upper;
  }
  return ends;
}

} // namespace

JkoRun::JkoRun(const Model &model, const Task &task, const Mesh &coarse,
               const JkoSettings &settings, Budget &budget, Observer &observer)
    : cells(coarse, settings.n_parts), trial(model, task, cells.mesh, 1, budget) {
  trial.level().accuracy = settings.tolerance;
  trial.level().has_unfitted_interfaces = !moving_interfaces(model).empty();
  try {
    budget.spend(1500.0 * trial.level().space->n_points());
    integrate(task, settings, observer);
  } catch (const Stalled &error) {
    trial.solution.stall = error.what();
  }
}

void JkoRun::record(const Generator &generator, const JkoFlow &flow, double time) {
  auto &readings = trial.solution.readings;
  const std::size_t first = readings.size();
  const Vector u = flow.density();
  trial.record(generator, u, time);
  const auto values = generator.density_at_points(u);
  const auto &probes = trial.gauges.probes(*generator.space);
  for (Reading &reading : std::span(readings).subspan(first)) {
    if (reading.quantity == "free_energy")
      reading.value = flow.free_energy();
    // Linear interpolation would err by an amount that no extrapolation removes.
    for (std::size_t k = 0; k < probes.size(); ++k)
      if (probes[k] && reading.quantity == std::format("density_{}", k + 1))
        reading.value = std::max(0.0, cells.interpolate(values, *probes[k]));
  }
}

void JkoRun::integrate(const Task &task, const JkoSettings &settings, Observer &observer) {
  const Level &level = trial.level();
  const Model &model = level.model;
  std::optional<Generator> generator(std::in_place, level, 0, Form::conservative);
  const Vector start = generator->masses_of(task.start.state(*generator));
  const auto flow = model.dim == 1 ? wasserstein_flow(level, start) : linearized_flow(level, start);
  free_energies.push_back({0, flow->free_energy()});
  const std::string name = std::format("JKO steps on {} cells", level.space->n_cells());

  double now = 0;
  double last_switch = 0;
  const auto step_to = [&](double time) {
    // At a switch, the step belongs to the potential that led to it.
    flow->step(time - now, time * (1 - 1e-13));
    longest_step = std::max(longest_step, time - std::exchange(now, time));
    least_density = std::min(least_density, flow->least_density());
    const double energy = flow->free_energy();
    largest_rise = std::max(largest_rise, energy - free_energies.back()[1]);
    free_energies.push_back({time, energy});
    ++n_steps;
    observer.progress(name, std::sqrt(time / model.last_finite_time()));
  };
  const auto cross_evenly = [&](Interval span) {
    const double count = std::max(1.0, std::ceil(span.width() / *settings.length - 1e-6));
    for (std::size_t k = 1; k < count; ++k)
      step_to(span.at(k / count));
    step_to(span.upper);
  };
  // Equal steps in the root of the time widen a sharp start by equal amounts.
  const auto cross_graded = [&](Interval span) {
    for (const double end : stretch_ends(model, span, last_switch, 2 * task.watch_time)) {
      const Interval roots{std::sqrt(now - last_switch), std::sqrt(end - last_switch)};
      for (std::size_t k = 1; k < settings.n_steps; ++k)
        step_to(last_switch + std::pow(roots.at(1.0 * k / settings.n_steps), 2));
      step_to(end);
    }
  };

  for (const double time : model.problem.output_times) {
    for (const auto &[stop, is_switch] : stops_within(model, {now, time})) {
      settings.length ? cross_evenly({now, stop}) : cross_graded({now, stop});
      last_switch = is_switch ? stop : last_switch;
    }
    if (model.depends_on_time)
      generator.emplace(level, time * (1 - 1e-13), Form::conservative);
    record(*generator, *flow, time);
  }
}

} // namespace rhoflow::conforming
