#include "solvers/sampling/sampler_output.h"

#include "solvers/numerics/team.h"
#include "solvers/particles/batch_means.h"

#include <format>
#include <ranges>

namespace rhoflow {

StepCounter::StepCounter(const SamplingProblem &problem, Observer &observer) : observer(observer) {
  for (const Sampler &sampler : problem.samplers)
    total += 1.0 * sampler.n_steps * n_chunks(problem.n_chains, Team::current().size);
}

void StepCounter::add(std::uint64_t n_steps) {
  observer.progress("Sampling", std::min(1.0, (done += n_steps) / total));
}

SampleStore::SampleStore(const Sampler &sampler, std::uint64_t n_chains, std::uint64_t n_rows,
                         std::size_t n_coordinates)
    : n_chains(std::min(n_chains, n_rows)), n_steps(sampler.n_steps),
      per_chain(std::clamp<std::uint64_t>(n_rows / n_chains, 1, n_steps - sampler.burn_in)),
      stride((n_steps - sampler.burn_in) / per_chain), n_coordinates(n_coordinates) {
  rows.resize(this->n_chains * per_chain);
}

void SampleStore::offer(const Chains &chains, std::size_t first_chain) {
  const std::uint64_t n_left = n_steps - chains.n_steps_taken;
  if (first_chain >= n_chains || n_left % stride != 0 || n_left / stride >= per_chain)
    return;
  for (std::size_t i = 0; i < chains.size() && first_chain + i < n_chains; ++i) {
    std::vector<double> &row = rows[(first_chain + i + 1) * per_chain - 1 - n_left / stride];
    row = {first_chain + i + 1.0, 1.0 * chains.n_steps_taken};
    for (std::size_t axis = 0; axis < n_coordinates; ++axis)
      row.push_back(chains.position[axis * chains.size() + i]);
  }
}

Columns SampleStore::coordinates() const {
  Columns points(n_coordinates, std::vector<double>(rows.size()));
  for (std::size_t k = 0; k < rows.size(); ++k)
    for (std::size_t axis = 0; axis < n_coordinates; ++axis)
      points[axis][k % per_chain * n_chains + k / per_chain] = rows[k][axis + 2];
  return points;
}

SamplerOutput::SamplerOutput(const SamplingProblem &problem, const Sampler &sampler,
                             std::size_t index)
    : sampler(sampler), index(index),
      suffix(problem.samplers.size() > 1 ? std::format("_{}", index + 1) : ""),
      label(name_of(sampler.method)) {
  if (sampler.step_size)
    label += std::format(", ε = {:g}", *sampler.step_size);
}

void SamplerOutput::add(const std::string &quantity, double step, double value, double error) {
  results.estimates.push_back({quantity + suffix, step, value, error});
}

Series SamplerOutput::history(const std::string &quantity) const {
  Series series{label, {}, {}};
  for (const Estimate &estimate : results.estimates)
    if (estimate.quantity == quantity + suffix) {
      series.x.push_back(estimate.time);
      series.y.push_back(estimate.value);
      series.error.push_back(estimate.error);
    }
  return series;
}

void SamplerOutput::add_acceptance(double rate, double error, std::span<const double> step_sizes) {
  add("acceptance_rate", sampler.n_steps, rate, error);
  if (!sampler.step_size) {
    const BatchMean tuned(step_sizes);
    add("step_size", sampler.n_steps, tuned.mean, step_sizes.size() > 1 ? tuned.standard_error : 0);
  }
  if (rate == 0)
    add_doubt("no proposal was accepted after the burn-in; try a smaller step size");
}

void SamplerOutput::add_mixing(std::span<const ChainSummary> summaries,
                               std::span<const Mixing> functions, const std::string &ending) {
  const auto add_size = [&](const std::string &name, double size, double uncertainty) {
    if (size < infinity)
      add(name + ending, sampler.n_steps, size, size * uncertainty);
  };
  const auto size_of = [](const ChainSummary &summary) {
    return summary.standard_error > 0 ? summary.effective_sample_size() : infinity;
  };
  if (!summaries.empty()) {
    const ChainSummary &least = *std::ranges::min_element(summaries, {}, size_of);
    add_size("effective_sample_size", size_of(least), std::sqrt(2 / least.degrees_of_freedom));
  }
  for (const auto &[name, size] : {std::pair{"bulk_effective_sample_size", &Mixing::bulk_size},
                                   {"tail_effective_sample_size", &Mixing::tail_size}})
    if (const Mixing &least = *std::ranges::min_element(functions, {}, size); ending.empty())
      add_size(name, least.*size, least.size_uncertainty);
  const Mixing &worst = *std::ranges::max_element(
      functions, {}, [](const Mixing &one) { return std::pair(one.r_hat, one.r_hat_error); });
  if (worst.r_hat_error > 0)
    add("r_hat" + ending, sampler.n_steps, worst.r_hat, worst.r_hat_error);
}

Estimate *SamplerOutput::last(const std::string &quantity) {
  const auto found =
      std::ranges::find_last(results.estimates, quantity + suffix, &Estimate::quantity);
  return found.empty() ? nullptr : &found.front();
}

void SamplerOutput::add_samples(const std::vector<std::string> &coordinate_names,
                                SampleStore store) {
  if (store.rows.empty())
    return;
  Table table{"samples" + suffix, {"chain", "step"}, std::move(store.rows)};
  table.columns.append_range(coordinate_names);
  results.tables.push_back(std::move(table));
}

std::vector<SamplerOutput> outputs_for(const SamplingProblem &problem) {
  std::vector<SamplerOutput> outputs;
  outputs.reserve(problem.samplers.size());
  for (const Sampler &sampler : problem.samplers)
    outputs.emplace_back(problem, sampler, outputs.size());
  return outputs;
}

namespace {

/// A sampler without a bias. Tuned steps of mala go farther than those of ula, so fewer are tried
/// first.
SamplerOutput unbiased_reference(const SamplingProblem &problem,
                                 std::span<const SamplerOutput> outputs, std::uint64_t n_steps,
                                 const std::function<void(SamplerOutput &)> &run) {
  constexpr std::uint64_t least_steps = 2000;
  for (const SamplerOutput &output : outputs)
    if (output.sampler.method != SamplingMethod::ula && !output.doubt)
      return output;
  n_steps = std::max(n_steps / 4, least_steps);
  for (std::size_t attempt = 0;; ++attempt, n_steps *= 4) {
    SamplerOutput reference(problem, {SamplingMethod::mala, {}, n_steps, n_steps / 5},
                            outputs.size() + attempt);
    run(reference);
    if (!reference.doubt || attempt == 1)
      return reference;
  }
}

} // namespace

void add_ula_biases(const SamplingProblem &problem, std::span<SamplerOutput> outputs,
                    std::span<const std::string> quantities, const Results &exact,
                    const std::function<void(SamplerOutput &)> &run_reference, Observer &observer) {
  std::optional<SamplerOutput> reference;
  for (SamplerOutput &output : outputs) {
    if (output.sampler.method != SamplingMethod::ula)
      continue;
    for (const std::string &quantity : quantities) {
      Estimate *const own = output.last(quantity);
      const Estimate *truth = exact.find("exact_" + quantity, 0);
      if (!own || std::isinf(own->error) || (!truth && output.doubt))
        continue;
      if (!truth) {
        if (!reference)
          reference = unbiased_reference(problem, outputs, output.sampler.n_steps, run_reference);
        truth = reference->last(quantity);
        if (reference->doubt)
          output.add_doubt(
              "its bias is unknown, since in the run of mala that should measure it, " +
              *reference->doubt);
      }
      if (!truth)
        continue;
      const double bias = own->value - truth->value;
      const double noise = own->error;
      own->error = std::max(noise, std::hypot(bias, truth->error));
      output.add("ula_bias_" + quantity, own->time, bias, std::hypot(noise, truth->error));
    }
  }
  if (std::ranges::contains(problem.samplers, SamplingMethod::ula, &Sampler::method))
    observer.note("The samples of ula follow a law that depends on its step size. Where a row "
                  "ula_bias_NAME gives the effect on a result, that result's error includes it.");
}

Results gathered(std::vector<SamplerOutput> outputs, Observer &observer) {
  Results all;
  for (SamplerOutput &output : outputs) {
    all.estimates.append_range(output.results.estimates | std::views::as_rvalue);
    all.tables.append_range(output.results.tables | std::views::as_rvalue);
    all.plots.append_range(output.results.plots | std::views::as_rvalue);
    if (!output.doubt)
      continue;
    observer.note(std::format("With {}, {}.", output.label, *output.doubt));
    if (!all.shortfall)
      all.shortfall = outputs.size() > 1 ? std::format("with {}, {}", output.label, *output.doubt)
                                         : output.doubt;
  }
  return all;
}

} // namespace rhoflow
