#include "solvers/particles/training_rule.h"

#include <utility>

namespace rhoflow {

TrainingRule::TrainingRule(const NetworkSource &source, const NetworkGroup &group,
                           std::size_t index, std::uint64_t path_number)
    : examples(source.examples_for(group, index)), source(source), group(group),
      path_number(path_number), thermal_noise(source.stream(group, index, NetworkSource::noise)) {}

bool TrainingRule::drift(Network &network, double duration) const {
  if (source.problem.noise.temperature == 0)
    return network.descend(examples, duration, group.accuracy);
  network.diffuse(examples, duration, group.step, thermal_noise);
  return true;
}

bool TrainingRule::follow_sde(Network &network, Interval span) {
  if (unobserved)
    network.move_to(*std::exchange(unobserved, std::nullopt));
  const SharedNoise &noise = *source.shared_noise;
  const NoisePath path = noise.path(path_number);
  Batch weighted = path.examples;
  double now = span.lower;
  for (std::size_t k = noise.first_from(span.lower); k < noise.first_from(span.upper); ++k) {
    const NoiseInterval &interval = noise.intervals[k];
    const double before = std::exchange(now, interval.kick_time);
    if (!drift(network, now - before))
      return false;
    weighted.weights = path.weights(interval);
    network.kick(weighted);
  }
  if (!drift(network, span.upper - now))
    return false;
  if (auto lag = noise.lag(path, span.upper)) {
    unobserved = network.units();
    weighted.weights = std::move(*lag);
    network.kick(weighted);
  }
  return true;
}

/// A group with longer steps gets larger batches, which keeps theta. A step that would pass the
/// span's end is split there, and both parts use its batch.
void TrainingRule::take_sgd_steps(Network &network, Interval span) const {
  const double step = group.learning_rate;
  const std::size_t size = std::llround(step / source.problem.batches->theta());
  for (auto k = static_cast<std::uint64_t>(span.lower / step); k * step < span.upper; ++k) {
    const double length = std::min((k + 1) * step, span.upper) - std::max(k * step, span.lower);
    if (length < 1e-9 * step)
      continue;
    const Batch batch = source.batches.independent(
        {source.problem.particles.seed, path_number, (k + 1) << 32U}, size);
    network.step(batch, length);
  }
}

bool TrainingRule::train(Network &network, Interval span) {
  const auto &batches = source.problem.batches;
  if (!batches)
    return drift(network, span.width());
  if (batches->has_discrete_particles)
    take_sgd_steps(network, span);
  else if (!follow_sde(network, span))
    return false;
  return std::ranges::all_of(network.units().back(), [](double c) { return std::abs(c) < 1e50; });
}

} // namespace rhoflow
