#include "solvers/fokker_planck/sdirk.h"

#include "solvers/fokker_planck/mesh_jump.h"

#include <format>

namespace rhoflow::conforming {
namespace {

constexpr unsigned n_sdirk_stages = 5;
using SdirkRow = std::array<double, n_sdirk_stages>;
constexpr double sdirk_diagonal = 0.25;
constexpr SdirkRow sdirk_times{0.25, 0.75, 0.55, 0.5, 1};
constexpr std::array<SdirkRow, n_sdirk_stages> sdirk_lower{
    {{},
     {0.5},
     {17.0 / 50, -1.0 / 25},
     {371.0 / 1360, -137.0 / 2720, 15.0 / 544},
     {25.0 / 24, -49.0 / 48, 125.0 / 16, -85.0 / 12}}};
/// The weights, less those of a method of order three.
constexpr SdirkRow sdirk_error{-3.0 / 16, -27.0 / 32, 25.0 / 32, 0, 0.25};

} // namespace

Vector SdirkStepper::implicit_euler(const Vector &masses) const {
  return generator->masses_of(resolvent->solve(resolvent->shift * generator->state_with(masses)));
}

std::pair<Vector, double> SdirkStepper::step(Vector masses, double now, double length,
                                             Interval span) {
  const double shift = 1 / (sdirk_diagonal * length);
  const double margin = std::min(switch_margin * span.upper, 0.01 * span.width());
  std::array<Vector, n_sdirk_stages> changes;
  Vector stage;
  Vector error = Vector::Zero(masses.size());
  for (unsigned i = 0; i < n_sdirk_stages; ++i) {
    if (!resolvent || level.model.depends_on_time ||
        std::abs(resolvent->shift / shift - 1) > 1e-12) {
      resolvent.reset();
      generator.emplace(
          level,
          std::clamp(now + sdirk_times[i] * length, span.lower + margin, span.upper - margin),
          Form::conservative);
      resolvent.emplace(*generator, shift);
    }
    if (i == 0)
      generator->absorb(masses);
    Vector known = masses;
    for (unsigned j = 0; j < i; ++j)
      known += sdirk_lower[i][j] * changes[j];
    stage = implicit_euler(known);
    changes[i] = (stage - known) / sdirk_diagonal;
    error += sdirk_error[i] * changes[i];
  }
  // The method of order three does not damp stiff modes, so its error is filtered.
  const bool is_adaptive = !level.model.problem.discretization.time_step;
  return {stage, is_adaptive ? implicit_euler(error).lpNorm<1>() : 0};
}

void SdirkStepper::advance(Vector &masses, Interval span, double last_switch) {
  const auto given = level.model.problem.discretization.time_step;
  if (given || proposed == 0)
    proposed = given.value_or(std::min(smoothing_time, span.width()) / 64);
  for (double now = span.lower; now < span.upper;) {
    const double n_left = std::max(1.0, std::ceil((span.upper - now) / proposed - 1e-6));
    const double length = (span.upper - now) / n_left;
    const auto [next, error] = step(masses, now, length, span);
    const double rest = std::min(smoothing_time, span.upper - last_switch);
    const double leniency = std::max(1.0, std::pow(rest / (now + length - last_switch), 2));
    const double ratio = error / std::min(10 * level.accuracy * leniency, 1e-2);
    const double growth = 0.85 * std::pow(ratio, -0.25);
    if (!given)
      proposed = std::min(length * (growth > 0.2 ? growth : 0.2), 3 * proposed);
    if (ratio <= 1) {
      masses = next;
      now = n_left > 1 ? now + length : span.upper;
      longest_taken = std::max(longest_taken, length);
    } else if (!(proposed > 1e-15 * span.upper))
      throw Stalled(std::format("the time step collapsed at t = {:g}", now));
  }
}

} // namespace rhoflow::conforming
