#include "solvers/fokker_planck/timeline.h"

#include "solvers/fokker_planck/exponential.h"

#include <deque>

namespace rhoflow::conforming {

std::vector<double> watch_times(double first, double last) {
  std::vector<double> times;
  for (double time = first; 1.3 * time < last; time *= time < 100 * first ? 2 : 4)
    times.push_back(time);
  return times;
}

Timeline::Timeline(const Level &level, double watch_time, Watcher watch)
    : level(level), watch_time(watch_time), watch(std::move(watch)), stepper(level, watch_time) {}

void Timeline::cross_smooth_span(Vector &masses, Interval span,
                                 const RadauStepper::StageVisitor &integrand) {
  const double margin = std::min(1e-12 * span.upper, 0.1 * span.width());
  const double unwatched = std::min(watch_time, span.width() * (span.lower < watch_time ? 2 : 0.5));
  if (!integrand && level.model.is_constant_during({span.lower + margin, span.upper - margin})) {
    const Generator generator(level, span.centre(), Form::conservative);
    auto times = watch_times(unwatched, span.width());
    times.push_back(span.width());
    generator.absorb(masses);
    apply_exponential(generator, generator.state_with(masses), times,
                      [&](std::size_t k, const Vector &u) {
                        if (times[k] >= unwatched)
                          watch(generator, u);
                        masses = generator.masses_of(u);
                      });
    return;
  }
  unsigned n_stages_seen = 0;
  stepper.advance(masses, span, [&](const Generator &generator, const Vector &u, double weight) {
    if (integrand)
      integrand(generator, u, weight);
    if (generator.time >= span.lower + unwatched && n_stages_seen++ % 8 == 0)
      watch(generator, u);
  });
}

void Timeline::cross_switches(Vector &masses, Interval span,
                              const RadauStepper::StageVisitor &integrand) {
  auto stops = level.model.switch_times(span);
  stops.append_range(level.model.pulse_times(span));
  stops.push_back(span.upper);
  std::ranges::sort(stops);
  for (double now = span.lower; const double stop : stops) {
    const bool is_last = stop == span.upper;
    if (stop - now <= 1e-13 * stop || (!is_last && span.upper - stop <= 1e-13 * stop))
      continue;
    if (surviving(*level.space, masses) < 1e-3 * level.accuracy)
      return;
    cross_smooth_span(masses, {std::exchange(now, stop), stop}, integrand);
  }
}

void Timeline::advance(Vector &masses, Interval span, const RadauStepper::StageVisitor &integrand) {
  const auto period = level.model.problem.period;
  if (!period)
    return cross_switches(masses, span, integrand);
  // Every period is crossed as if it were the first, which keeps late times exact.
  const double first = std::floor(span.lower / *period);
  const double last = std::floor(span.upper / *period);
  const auto phase = [&](double time, double cycle) {
    return std::clamp(std::fma(-cycle, *period, time), 0.0, *period);
  };
  for (double cycle = first; cycle <= last; ++cycle) { // NOLINT: may exceed any integer type
    const Interval part{phase(span.lower, cycle), phase(span.upper, cycle)};
    const Vector before = masses;
    if (part.lower == 0)
      stepper.restart();
    cross_switches(masses, part, integrand);
    const double change = total_size(*level.space, masses - before);
    if (part.width() == *period && !integrand &&
        (change * (last - cycle) < level.accuracy || change < 1e-4 * level.accuracy + 1e-13))
      cycle = std::max(cycle, last - 1);
  }
}

/// Anderson's method, which on a linear map is as fast as GMRES, and maps only true states.
Vector Timeline::periodic_state(Vector masses) {
  constexpr std::size_t memory = 12;
  std::deque<std::pair<Vector, Vector>> history; // (image, residual)
  double least_update = infinity;
  for (int iteration = 0, n_idle = 0; iteration < 100; ++iteration) {
    Vector image = masses;
    advance(image, {0, *level.model.problem.period});
    const Vector residual = image - masses;
    Eigen::MatrixXd images(image.size(), history.size());
    Eigen::MatrixXd residuals(image.size(), history.size());
    for (std::size_t k = 0; k < history.size(); ++k) {
      images.col(k) = image - history[k].first;
      residuals.col(k) = residual - history[k].second;
    }
    Eigen::MatrixXd gram(history.size(), history.size());
    for (std::size_t k = 0; k < history.size(); ++k)
      gram.col(k) = overlaps(*level.space, residuals, residuals.col(k));
    Vector next = image;
    if (!history.empty())
      next -= images * least_squares(gram, overlaps(*level.space, residuals, residual));
    synchronize(*level.space, next);
    // Adaptive steps make the map a little noisy, so the updates may level off above the aim.
    const double update = total_size(*level.space, next - masses);
    n_idle = update < 0.5 * least_update ? 0 : n_idle + 1;
    least_update = std::min(least_update, update);
    if (iteration > 1 && update < level.accuracy * std::min(3 * std::pow(2.0, n_idle), 1000.0))
      return image;
    masses = next;
    // The first map only smooths the start.
    if (iteration > 0)
      history.emplace_back(image, residual);
    if (history.size() > memory)
      history.pop_front();
  }
  throw Stalled("the periodic state did not converge");
}

} // namespace rhoflow::conforming
