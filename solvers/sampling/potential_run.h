#pragma once

#include "solvers/formula/evaluator.h"
#include "solvers/sampling/sampler_output.h"
#include "solvers/sampling/slices.h"
#include "solvers/sampling/starting_points.h"

namespace rhoflow {

/// Ranking this many takes about a twentieth of a second.
inline constexpr std::size_t most_traced_numbers = 1 << 18;

/// A typed potential and its averages, ready to be evaluated by any number of threads.
struct PotentialFormulas {
  explicit PotentialFormulas(const TypedPotential &target);

  const TypedPotential &target;
  std::vector<Formula> gradient_then_value;
  Evaluator value, gradient, both, averages;
};

/// One sampler's chains on a typed potential, and all that is measured along them.
class PotentialRun {
public:
  /// Samples are binned if there are `slices`.
  PotentialRun(const SamplingProblem &problem, const Sampler &sampler, std::size_t sampler_index,
               const PotentialFormulas &formulas, const StartingPoints &start,
               const Slices *slices);
  ~PotentialRun();

  /// Takes the chains through the `stops`, and returns the distance to `law` at each, if it is
  /// given.
  std::vector<Projections::Distance> run(std::span<const std::uint64_t> stops,
                                         const Projections *law, StepCounter &counter);

  std::vector<const Projections *> projections() const;
  /// The functions are the variables, then the averages, then the acceptance.
  ChainSummary summary(std::size_t function) const;
  std::vector<double> step_sizes() const;

  SampleStore saved;   ///< What the user asked for.
  SampleStore preview; ///< Some thousands of samples of up to three variables, for pictures.
  SampleStore trace;   ///< Some thousands of samples of all variables, for the diagnostics.

private:
  struct Group;
  struct Task;
  void advance(Task &task, Group &group, std::uint64_t step, StepCounter &counter);
  void record(Task &task, Group &group, std::size_t n_steps);
  void bin(Task &task, const Group &group, std::size_t n_steps) const;

  std::size_t sampler_index;
  const Sampler &sampler;
  const PotentialFormulas &formulas;
  std::uint64_t n_chains;
  std::size_t n_slices = 0;
  std::size_t batches_per_task;
  std::vector<Task> tasks;
};

} // namespace rhoflow
