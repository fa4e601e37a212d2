#pragma once

#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"
#include "solvers/sampling/chains.h"
#include "solvers/sampling/mixing.h"

#include <atomic>
#include <functional>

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

  /// The coordinates, of one chain after another at one step after another.
  Columns coordinates() const;

  std::vector<std::vector<double>> rows;
  std::uint64_t n_chains; ///< Of which there are rows.

private:
  std::uint64_t n_steps;
  std::uint64_t per_chain;
  std::uint64_t stride;
  std::size_t n_coordinates;
};

/// What one of the problem's samplers has found. Where there are several, the names of its results
/// end in its number.
struct SamplerOutput {
  /// An `index` beyond the problem's samplers is that of a reference for `ula`.
  SamplerOutput(const SamplingProblem &problem, const Sampler &sampler, std::size_t index);

  void add(const std::string &quantity, double step, double value, double error);
  /// The history of a quantity, with its errors.
  Series history(const std::string &quantity) const;
  /// Reports the acceptance rate, and the step sizes if they were tuned.
  void add_acceptance(double rate, double error, std::span<const double> step_sizes);
  /// Reports the worst effective sample sizes and R-hat of some functions, under names that end in
  /// `ending`.
  void add_mixing(std::span<const ChainSummary> summaries, std::span<const Mixing> functions,
                  const std::string &ending = "");
  /// Keeps the first.
  void add_doubt(const std::optional<std::string> &reason) { doubt = doubt ? doubt : reason; }
  /// The result at the last step, or null.
  Estimate *last(const std::string &quantity);
  void add_samples(const std::vector<std::string> &coordinate_names, SampleStore store);

  Sampler sampler;
  std::size_t index;
  std::string suffix;
  std::string label;
  Results results;
  std::optional<std::string> doubt;
};

/// One for each of the problem's samplers.
std::vector<SamplerOutput> outputs_for(const SamplingProblem &problem);

/// Measures the bias of each `ula` in `quantities`, reports it and adds it to their errors. The
/// reference is `exact_NAME` in `exact`, or else another sampler that has mixed, for which
/// `run_reference` is called if need be.
void add_ula_biases(const SamplingProblem &problem, std::span<SamplerOutput> outputs,
                    std::span<const std::string> quantities, const Results &exact,
                    const std::function<void(SamplerOutput &)> &run_reference, Observer &observer);

/// All samplers' results as one. Doubts become notes, and the first is the shortfall.
Results gathered(std::vector<SamplerOutput> outputs, Observer &observer);

} // namespace rhoflow
