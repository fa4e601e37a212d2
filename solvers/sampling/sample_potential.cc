#include "solvers/numerics/parallel.h"
#include "solvers/numerics/team.h"
#include "solvers/sampling/sample.h"
#include "solvers/sampling/sampled_averages.h"

#include <format>
#include <ranges>
#include <utility>

namespace rhoflow {
namespace {

constexpr std::size_t n_bars = 80;
constexpr std::size_t n_curve_points = 600;

/// The steps after which the kept samples number 10, 20, 50, 100 and so on, and the last step.
std::vector<std::uint64_t> reported_steps(const Sampler &sampler) {
  std::vector<std::uint64_t> steps;
  for (std::uint64_t decade = 10; decade < sampler.n_steps; decade *= 10)
    for (const std::uint64_t factor : {1, 2, 5})
      if (sampler.burn_in + factor * decade < sampler.n_steps)
        steps.push_back(sampler.burn_in + factor * decade);
  steps.push_back(sampler.n_steps);
  return steps;
}

Interval shown_range(const Projections &law, unsigned axis) {
  const Interval bulk = Projections::bulk(std::array{&law}, axis, 0.004);
  return {bulk.at(-0.05), bulk.at(1.05)};
}

Series exact_density(const ExactLaw &law, unsigned axis) {
  const bool is_noisy = law.slices.directions.size() > 1;
  Series curve =
      Projections::marginal(std::array{&law.projections}, axis, shown_range(law.projections, axis),
                            is_noisy ? 2 * n_bars : n_curve_points);
  curve.label = "exact";
  curve.style = Series::Style::line;
  return curve;
}

class Experiment {
public:
  Experiment(const SamplingProblem &problem, const TypedPotential &target, Observer &observer)
      : problem(problem), target(target), observer(observer), formulas(target),
        start(target, problem.temperature), counter(problem, observer),
        facts(problem, target, start, observer), law(facts.law) {}

  Results run() {
    std::vector<SamplerOutput> outputs = outputs_for(problem);
    std::vector<Columns> previews(outputs.size());
    {
      const PhaseTimer timer(observer, "sampling");
      for_each_with(Team::current(), outputs.size(),
                    [&](std::size_t k) { previews[k] = run_one(outputs[k]); });
      add_ula_biases(
          problem, outputs,
          std::vector(std::from_range, target.averages | std::views::transform(&Average::name)),
          facts.exact, [&](SamplerOutput &reference) { run_one(reference); }, observer);
    }
    for (std::size_t k = 0; k < outputs.size() && target.dimension() <= 3; ++k)
      observer.frame("particles" + outputs[k].suffix,
                     {1.0 * outputs[k].sampler.n_steps, PointCloud{previews[k]}});

    Plot distances{"wasserstein",
                   target.dimension() == 1 ? "Wasserstein distance to the exact law"
                                           : "Sliced Wasserstein distance to the exact law",
                   {"steps after the burn-in", true},
                   {"W₁", true}};
    for (const SamplerOutput &output : outputs) {
      distances.series.push_back(output.history("wasserstein"));
      // The error is as large as the distance once only noise is left, and would hide the curves.
      distances.series.back().error.clear();
      for (double &step : distances.series.back().x)
        step -= output.sampler.burn_in;
    }
    Results results = gathered(std::move(outputs), observer);
    if (facts.shortfall)
      results.shortfall = facts.shortfall;
    results.plots.push_back(std::move(distances));
    if (law)
      add_exact_results(results);
    return results;
  }

private:
  /// Returns some of the samples.
  Columns run_one(SamplerOutput &output) {
    PotentialRun run(problem, output.sampler, output.index, formulas, start,
                     law ? &law->slices : nullptr);
    const auto stops = reported_steps(output.sampler);
    const Projections *const measure = law && facts.has_first_moments ? &law->projections : nullptr;
    for (std::size_t k = 0; const auto [value, error] : run.run(stops, measure, counter))
      output.add("wasserstein", stops[k++], value, error);
    add_averages(run, facts, problem.seed, output);
    output.add_samples(target.variables, std::move(run.saved));

    Columns preview = run.preview.coordinates();
    for (unsigned axis = 0; axis < preview.size(); ++axis)
      add_histogram(law ? Projections::marginal(run.projections(), axis,
                                                shown_range(law->projections, axis), n_bars)
                        : histogram_of(preview[axis], target.domain[axis]),
                    axis, output);
    return preview;
  }

  static Series histogram_of(const std::vector<double> &values, Interval side) {
    const Slices bins({values}, {side});
    Projections counts(bins, 1);
    counts.add({values}, std::vector<unsigned>(values.size()));
    return Projections::marginal(std::array{&std::as_const(counts)}, 0, shown_range(counts, 0),
                                 n_bars / 2);
  }

  void add_histogram(Series bars, unsigned axis, SamplerOutput &output) const {
    const std::string &variable = target.variables[axis];
    Table table{"histogram_" + variable + output.suffix, {variable, "density"}};
    for (std::size_t k = 0; k < bars.x.size(); ++k)
      table.rows.push_back({bars.x[k], bars.y[k]});
    bars.label = "samples";
    Plot plot{table.name, output.label, {variable}, {"density"}, {std::move(bars)}};
    if (law)
      plot.series.push_back(exact_density(*law, axis));
    output.results.plots.push_back(std::move(plot));
    output.results.tables.push_back(std::move(table));
  }

  void add_exact_results(Results &results) const {
    for (Estimate average : facts.exact.estimates) {
      average.time = std::ranges::max(problem.samplers, {}, &Sampler::n_steps).n_steps;
      results.estimates.push_back(average);
    }
    if (target.dimension() == 1)
      results.plots.insert(
          results.plots.begin(),
          {"gibbs", "The exact law", {target.variables[0]}, {"density"}, {exact_density(*law, 0)}});
  }

  const SamplingProblem &problem;
  const TypedPotential &target;
  Observer &observer;
  PotentialFormulas formulas;
  StartingPoints start;
  StepCounter counter;
  LawFacts facts;
  const std::optional<ExactLaw> &law;
};

} // namespace

Results sample(const SamplingProblem &problem, const TypedPotential &target, Observer &observer) {
  return Experiment(problem, target, observer).run();
}

} // namespace rhoflow
