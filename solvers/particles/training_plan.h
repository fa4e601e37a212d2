#pragma once

#include "solvers/particles/network.h"
#include "solvers/particles/shared_noise.h"

namespace rhoflow {

/// Networks that are trained alike.
struct NetworkGroup {
  std::uint64_t id = 0; ///< Groups with different ids are independent.
  std::size_t count = 0;
  std::size_t width = 0;
  std::size_t batch_size = 0;
  double accuracy = 1e-4;   ///< Of adaptive steps.
  double step = 0;          ///< The longest fixed step, for SGD and with a temperature.
  double learning_rate = 0; ///< Of true steps on the problem's own batches.
};

/// What all the networks of a cross-check are made from.
struct NetworkSource {
  explicit NetworkSource(const MeanFieldProblem &problem);

  enum Purpose : std::uint64_t { start, examples, width, noise, first_sgd_run, n_purposes = 8 };
  RandomStream stream(const NetworkGroup &group, std::size_t index, std::uint64_t purpose) const;
  Network untrained(const NetworkGroup &group, std::size_t index,
                    bool has_poisson_width = false) const;
  Batch examples_for(const NetworkGroup &group, std::size_t index) const;

  const MeanFieldProblem &problem;
  NetworkFormulas formulas;
  BatchSource batches;
  DensitySampler starts;
  std::optional<SharedNoise> shared_noise; ///< With a learning rate.
};

/// How many networks to train, how wide and how far, within a budget of operations.
struct TrainingPlan {
  explicit TrainingPlan(const NetworkSource &source);

  /// A group with about three times the bias, whatever its source.
  NetworkGroup rougher(const NetworkGroup &group) const;

  std::size_t n_times = 0; ///< Of the output times.
  NetworkGroup descent;
  NetworkGroup sgd;        ///< Each is trained twice from one start.
  NetworkGroup path_pairs; ///< Likewise, with the problem's own batches, if their spread is needed.

private:
  bool has_all_examples = false;
};

} // namespace rhoflow
