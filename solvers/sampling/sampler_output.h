#pragma once

#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"
#include "solvers/sampling/chain_statistics.h"
#include "solvers/sampling/chains.h"

#include <atomic>

namespace rhoflow {

/// Adds up the steps of all chains and samplers, for the progress bar.
class StepCounter {
public:
  StepCounter(const SamplingProblem &problem, Observer &observer);
  void add(std::uint64_t n_steps);

  Observer &observer;

private:
  double total = 0;
  std::atomic<std::uint64_t> done = 0;
};

/// Evenly spaced samples after the burn-in: rows of the chain, the step and some coordinates.
/// Threads may offer different chains at once.
class SampleStore {
public:
  SampleStore(const Sampler &sampler, std::uint64_t n_chains, std::uint64_t n_rows,
              std::size_t n_coordinates);

  /// Keeps what is due of the present state; the first of `chains` has the number `first_chain`.
  void offer(const Chains &chains, std::size_t first_chain);

  /// The first step after `step` at which anything is due.
  std::uint64_t next_due(std::uint64_t step) const {
    return n_steps - (n_steps - step - 1) / stride * stride;
  }

  /// The rows that belong to a run of chains.
  std::span<std::vector<double>> rows_of(std::uint64_t first_chain, std::uint64_t count) {
    const std::uint64_t first = std::min(first_chain, n_chains);
    return std::span(rows).subspan(first * per_chain,
                                   std::min(count, n_chains - first) * per_chain);
  }

  std::vector<std::vector<double>> rows;

private:
  std::uint64_t n_steps;
  std::uint64_t n_chains;
  std::uint64_t per_chain;
  std::uint64_t stride;
  std::size_t n_coordinates;
};

/// What one of the problem's samplers has found. Where there are several, the names of its results
/// end in its number.
struct SamplerOutput {
  SamplerOutput(const SamplingProblem &problem, std::size_t index);

  void add(const std::string &quantity, double step, double value, double error);
  /// The history of a quantity, with its errors.
  Series history(const std::string &quantity) const;
  /// Reports the acceptance rate, and the step sizes if they were tuned.
  void add_acceptance(double rate, double error, std::span<const double> step_sizes);
  /// Reports the worst effective sample size and R-hat among `summaries`, and doubts about them.
  void add_mixing(std::span<const ChainSummary> summaries);
  /// Reports them for one function, under names that end in `ending`.
  void add_mixing(const ChainSummary &summary, const std::string &ending);
  void add_samples(const std::vector<std::string> &coordinate_names, SampleStore store);

  Sampler sampler;
  std::string suffix;
  std::string label;
  Results results;
  std::optional<std::string> doubt;
};

/// All samplers' results as one. Doubts become notes, and a shortfall if the problem says so.
Results gathered(const SamplingProblem &problem, std::vector<SamplerOutput> outputs,
                 Observer &observer);

} // namespace rhoflow
