#include "solvers/sampling/sampler_output.h"

#include "solvers/numerics/team.h"
#include "solvers/particles/batch_means.h"

#include <format>
#include <ranges>

namespace rhoflow {
namespace {

constexpr double max_r_hat = 1.05;
constexpr double min_effective_samples = 50;

} // namespace

StepCounter::StepCounter(const SamplingProblem &problem, Observer &observer) : observer(observer) {
  for (const Sampler &sampler : problem.samplers)
    total += 1.0 * sampler.n_steps * n_chunks(problem.n_chains, Team::current().size);
}

void StepCounter::add(std::uint64_t n_steps) {
  observer.progress("Sampling", std::min(1.0, (done += n_steps) / total));
}

SampleStore::SampleStore(const Sampler &sampler, std::uint64_t n_chains, std::uint64_t n_rows,
                         std::size_t n_coordinates)
    : n_steps(sampler.n_steps), n_chains(std::min(n_chains, n_rows)),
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

SamplerOutput::SamplerOutput(const SamplingProblem &problem, std::size_t index)
    : sampler(problem.samplers[index]),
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
    doubt = "no proposal was accepted after the burn-in; try a smaller step size";
}

void SamplerOutput::add_mixing(const ChainSummary &summary, const std::string &ending) {
  if (!(summary.standard_error > 0))
    return;
  const double uncertainty = std::sqrt(2 / summary.degrees_of_freedom);
  const double size = summary.effective_sample_size();
  add("effective_sample_size" + ending, sampler.n_steps, size, size * uncertainty);
  add("r_hat" + ending, sampler.n_steps, summary.r_hat, (summary.r_hat - 1) * summary.r_hat_spread);
}

void SamplerOutput::add_mixing(std::span<const ChainSummary> summaries) {
  std::optional<ChainSummary> worst;
  double r_hat = 1;
  for (const ChainSummary &summary : summaries)
    if (summary.standard_error > 0) {
      r_hat = std::max(r_hat, summary.r_hat);
      if (!worst || summary.effective_sample_size() < worst->effective_sample_size())
        worst = summary;
    }
  if (!worst)
    return;
  worst->r_hat = r_hat;
  add_mixing(*worst, "");
  if (!doubt && (r_hat > max_r_hat || worst->effective_sample_size() < min_effective_samples))
    doubt = std::format("the chains have not mixed (R-hat {:.3g}, {:.0f} effective samples), so "
                        "averages may be off by more than their errors; take more steps",
                        r_hat, worst->effective_sample_size());
}

void SamplerOutput::add_samples(const std::vector<std::string> &coordinate_names,
                                SampleStore store) {
  if (store.rows.empty())
    return;
  Table table{"samples" + suffix, {"chain", "step"}, std::move(store.rows)};
  table.columns.append_range(coordinate_names);
  results.tables.push_back(std::move(table));
}

Results gathered(const SamplingProblem &problem, std::vector<SamplerOutput> outputs,
                 Observer &observer) {
  Results all;
  for (SamplerOutput &output : outputs) {
    all.estimates.append_range(output.results.estimates | std::views::as_rvalue);
    all.tables.append_range(output.results.tables | std::views::as_rvalue);
    all.plots.append_range(output.results.plots | std::views::as_rvalue);
    if (!output.doubt)
      continue;
    observer.note(std::format("With {}, {}.", output.label, *output.doubt));
    if (problem.must_mix)
      all.shortfall = output.doubt;
  }
  return all;
}

} // namespace rhoflow
