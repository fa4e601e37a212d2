#include "solvers/particles/gibbs_law.h"

namespace rhoflow {
namespace {

/// A random search at all scales at once. It only has to come near enough for exp not to overflow.
double least_value(const Formula &potential, const Box &domain, Point best) {
  constexpr std::size_t n_trials = 1024;
  constexpr double decades = 12;
  const Evaluator evaluator(potential);
  Columns trials(best.size(), std::vector<double>(n_trials));
  const std::vector<Argument> arguments(trials.begin(), trials.end());
  double least = infinity;
  for (std::uint64_t round = 0; round < 40; ++round) {
    for (std::size_t axis = 0; axis < best.size(); ++axis) {
      RandomStream{0, 0, axis}.normal(round, trials[axis]);
      for (std::size_t i = 0; i < n_trials; ++i) {
        const double radius = std::pow(10, decades * (1.5 * i / n_trials - 1));
        trials[axis][i] = std::clamp(best[axis] + radius * trials[axis][i], domain[axis].lower,
                                     domain[axis].upper);
      }
    }
    const std::vector<double> values = evaluator(arguments, n_trials);
    for (std::size_t i = 0; i < n_trials; ++i)
      if (values[i] < least && std::isfinite(values[i])) {
        least = values[i];
        for (std::size_t axis = 0; axis < best.size(); ++axis)
          best[axis] = trials[axis][i];
      }
  }
  return least;
}

} // namespace

GibbsLaw::GibbsLaw(const Formula &potential, double temperature, const Box &domain,
                   const Point &hint)
    : least_potential(least_value(potential, domain, hint)),
      density(Formula::apply(Operation::exp, {(least_potential - potential) / temperature})),
      sampler(density, domain) {}

} // namespace rhoflow
