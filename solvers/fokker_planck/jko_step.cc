#include "solvers/fokker_planck/jko_step.h"

namespace rhoflow::conforming {

JkoFlow::JkoFlow(const Level &level)
    : level(level), temperature(*level.model.problem.temperature) {}

void JkoFlow::set_start(Columns sites, Array site_volumes, const Array &start) {
  positions = std::move(sites);
  volumes = std::move(site_volumes);
  // Newton's method fills a vacuum by a bounded factor at a time, so it starts with a trace of
  // mass.
  masses = start.max(0) + 1e-5 * level.accuracy / start.size();
  masses /= masses.sum();
  sample_potential();
}

void JkoFlow::sample_potential() {
  const Samples potential = level.model.potential(positions, now)[0];
  offsets = -volumes.log();
  for (Eigen::Index i = 0; i < offsets.size(); ++i)
    offsets[i] += potential[i] / temperature;
}

void JkoFlow::step(double length, double time) {
  now = time;
  if (level.model.depends_on_time)
    sample_potential();
  minimize(temperature * length);
}

double JkoFlow::free_energy() const {
  return temperature * (masses * (offsets + masses.log())).sum();
}

/// What is left after an update is a thousandth of it, or less.
bool JkoFlow::has_converged(double update, double moved) const {
  return update <= std::min(30 * level.accuracy, 3e-3) * moved + 1e-13;
}

} // namespace rhoflow::conforming
