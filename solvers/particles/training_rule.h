#pragma once

#include "solvers/particles/training_plan.h"

namespace rhoflow {

/// The rule by which one network of a group is trained: gradient descent, with the problem's
/// temperature. With a learning rate it is the SDE MF (65) on the path of the shared noise with the
/// given number, or the steps MF (54) on batches that the number picks.
class TrainingRule {
public:
  TrainingRule(const NetworkSource &source, const NetworkGroup &group, std::size_t index,
               std::uint64_t path_number);

  /// Each span must follow the last one, with the same network. Returns false if that blows up.
  bool train(Network &network, Interval span);

  Batch examples;

private:
  const NetworkSource &source;
  NetworkGroup group;
  std::uint64_t path_number;
  RandomStream thermal_noise;
  /// Where the units go on from, if the last span ended inside an interval of the shared noise.
  std::optional<Columns> unobserved;

  bool drift(Network &network, double duration) const;
  bool follow_sde(Network &network, Interval span);
  void take_sgd_steps(Network &network, Interval span) const;
};

} // namespace rhoflow
