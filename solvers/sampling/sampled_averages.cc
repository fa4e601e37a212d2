#include "solvers/sampling/sampled_averages.h"

#include "solvers/analysis/bounds.h"
#include "solvers/numerics/parallel.h"
#include "solvers/problem/input_error.h"
#include "solvers/sampling/mode_search.h"

#include <format>
#include <ranges>

namespace rhoflow {
namespace {

/// Unbiased chains that are this many errors from the exact law have missed some of it.
constexpr double most_errors_in_average = 5;
constexpr double most_errors_in_distance = 6;

class RunAssessment {
public:
  RunAssessment(const PotentialRun &run, const LawFacts &facts, SamplerOutput &output)
      : run(run), facts(facts), target(facts.separation.target), output(output),
        samples(run.trace.coordinates()),
        is_unbiased(output.sampler.method != SamplingMethod::ula) {
    for (std::size_t k = 0; k < target.dimension() + target.averages.size(); ++k)
      summaries.push_back(run.summary(k));
    for (std::size_t k = 0; k < target.averages.size(); ++k) {
      visited.means.push_back(summary_of(k).mean);
      visited.errors.push_back(is_tame(k) ? summary_of(k).cautious_error : infinity);
      if (is_tame(k) && !std::isfinite(visited.means[k] + visited.errors[k]))
        throw InputError(keys::averages,
                         std::format("{} is not finite at some samples", target.averages[k].name));
    }
  }

  void report(std::uint64_t seed) {
    if (is_unbiased) {
      const ChainSummary acceptance = run.summary(summaries.size());
      output.add_acceptance(acceptance.mean, acceptance.cautious_error, run.step_sizes());
    } else
      output.add_acceptance(1, 0, {});
    judge_mixing();
    for (std::size_t k = 0; k < target.averages.size(); ++k)
      if (is_tame(k))
        judge_rare_events(k);
    const bool is_measured = is_unbiased && output.last("wasserstein");
    // With a doubt already, the search only makes the errors hold.
    if (!is_measured && (!output.doubt || !target.averages.empty()))
      search_modes(seed);
    if (is_unbiased)
      compare_with_exact_law();

    for (std::size_t k = 0; k < target.averages.size(); ++k) {
      if (facts.divergences[k] == Divergence::mean)
        continue;
      const std::string &name = target.averages[k].name;
      output.add(name, output.sampler.n_steps, visited.means[k], visited.errors[k]);
      output.add_mixing(std::span(&summary_of(k), is_tame(k) ? 1 : 0),
                        std::span(&functions[target.dimension() + k], 1), "_" + name);
    }
    std::erase_if(summaries, [](const ChainSummary &one) { return !std::isfinite(one.variance); });
    output.add_mixing(summaries, functions);
  }

private:
  const ChainSummary &summary_of(std::size_t average) const {
    return summaries[target.dimension() + average];
  }
  bool is_tame(std::size_t average) const { return facts.divergences[average] == Divergence::none; }
  const Estimate *exact(std::size_t average) const {
    return facts.exact.find("exact_" + target.averages[average].name, 0);
  }

  /// The functions are the variables, the averages and the potential. If they are too many to rank,
  /// an even selection is ranked. Moments stand in for the functions and the chains that are not.
  void judge_mixing() {
    const std::size_t dimension = target.dimension();
    for (const std::string &name : target.variables)
      functions.push_back({name});
    for (const Average &average : target.averages)
      functions.push_back({average.name, true});
    functions.push_back({"the potential"});
    const std::size_t stride =
        n_chunks(functions.size() * samples[0].size(), most_traced_numbers + samples[0].size());
    parallel_for(functions.size(), [&](std::size_t k) {
      const bool is_potential = k == summaries.size();
      const bool is_ranked = is_potential || k % stride == 0;
      if (is_ranked)
        functions[k].add_ranks(
            k < dimension
                ? samples[k]
                : values_at(Evaluator(is_potential ? target.potential
                                                   : target.averages[k - dimension].formula),
                            samples),
            run.trace.n_chains);
      if (k < dimension ? !is_ranked || run.trace.n_chains < summaries[k].n_chains
                        : !is_potential && is_tame(k - dimension))
        functions[k].add_moments(summaries[k]);
    });
    output.add_doubt(doubt_about(functions));
    visited.effective_size = std::min<double>(
        samples[0].size(), std::ranges::min_element(functions, {}, &Mixing::bulk_size)->bulk_size);
    // Chains that have not mixed may all err alike, so their number counts for nothing.
    for (std::size_t k = 0; k < target.averages.size() && output.doubt; ++k)
      visited.errors[k] = std::max(visited.errors[k], summary_of(k).half_chain_spread);
  }

  /// An event that n independent samples have not met may have a chance of 1 / n.
  void judge_rare_events(std::size_t k) {
    const auto &[name, formula] = target.averages[k];
    const ChainSummary &summary = summary_of(k);
    double n_independent = infinity;
    for (const unsigned axis : formula.variables())
      n_independent =
          std::min(n_independent,
                   summaries[axis].variance > 0 ? summaries[axis].effective_sample_size() : 1);
    const double unseen = unseen_range(formula, samples, target.domain);
    double &error = visited.errors[k];
    const double known_miss =
        exact(k) ? std::abs(summary.mean - exact(k)->value) + exact(k)->error : infinity;
    const double unseen_error =
        std::min(unseen == infinity ? unseen : unseen / n_independent, known_miss);
    if (unseen < infinity || (summary.variance == 0 && exact(k)))
      error = std::hypot(error, unseen_error);
    else if (summary.variance == 0) {
      error = infinity;
      output.add_doubt(std::format("{} is the same at all samples, and has no bound elsewhere, so "
                                   "its error is unknown",
                                   name));
    }
    if (summary.is_concentrated && !bounds(Tape(formula), target.domain).is_bounded() &&
        has_heavy_tail(values_at(Evaluator(formula), samples), visited.effective_size)) {
      error = infinity;
      output.add_doubt(std::format("a few extreme samples make up {}, whose variance or mean may "
                                   "be infinite, so it has no error bar",
                                   name));
    }
  }

  void search_modes(std::uint64_t seed) {
    const MissedMass missed = search_for_missed_mass(facts.separation, visited, seed);
    output.add_doubt(missed.doubt);
    for (auto &&[error, shift] : std::views::zip(visited.errors, missed.shifts))
      error = std::hypot(error, shift);
  }

  void compare_with_exact_law() {
    if (const Estimate *const distance = output.last("wasserstein");
        distance && distance->value > most_errors_in_distance * distance->error)
      output.add_doubt(std::format("the samples are {:.2g} standard errors from the exact law, so "
                                   "the chains have missed some of its mass",
                                   distance->value / distance->error));
    for (std::size_t k = 0; k < target.averages.size(); ++k) {
      const Estimate *const truth = exact(k);
      if (!truth)
        continue;
      const double miss = std::abs(visited.means[k] - truth->value);
      if (miss > most_errors_in_average * std::hypot(visited.errors[k], truth->error))
        output.add_doubt(std::format("{} is {:.6g}, but {:.6g} under the exact law, so the chains "
                                     "have missed some of its mass",
                                     target.averages[k].name, visited.means[k], truth->value));
    }
    for (std::size_t k = 0; k < target.averages.size() && output.doubt; ++k)
      if (const Estimate *const truth = exact(k))
        visited.errors[k] = std::max(visited.errors[k], std::abs(visited.means[k] - truth->value));
  }

  const PotentialRun &run;
  const LawFacts &facts;
  const TypedPotential &target;
  SamplerOutput &output;
  Columns samples;
  bool is_unbiased;
  Visited visited{samples, 0, {}, {}};
  std::vector<ChainSummary> summaries; ///< Of the variables and the averages.
  std::vector<Mixing> functions;
};

} // namespace

void add_averages(const PotentialRun &run, const LawFacts &facts, std::uint64_t seed,
                  SamplerOutput &output) {
  RunAssessment(run, facts, output).report(seed);
}

} // namespace rhoflow
