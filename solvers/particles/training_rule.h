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

  /// Returns false if the network blows up.
  bool train(Network &network, Interval span) const;

  Batch examples;

private:
  const NetworkSource &source;
  NetworkGroup group;
  std::uint64_t path_number;
  RandomStream thermal_noise;

  bool drift(Network &network, double duration) const;
  bool follow_sde(Network &network, Interval span) const;
  void take_sgd_steps(Network &network, Interval span) const;
};

} // namespace rhoflow
