#include "solvers/numerics/parallel.h"
#include "solvers/numerics/team.h"
#include "solvers/problem/input_error.h"
#include "solvers/sampling/exact_law.h"
#include "solvers/sampling/potential_run.h"
#include "solvers/sampling/sample.h"

#include <format>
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

Columns coordinates_of(const SampleStore &store) {
  Columns points(store.rows[0].size() - 2);
  for (const std::vector<double> &row : store.rows)
    for (std::size_t axis = 0; axis < points.size(); ++axis)
      points[axis].push_back(row[axis + 2]);
  return points;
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
        start(target, problem.temperature), counter(problem, observer) {
    if (target.dimension() > 3)
      return;
    const PhaseTimer timer(observer, "exact law");
    try {
      law.emplace(target, problem.temperature, start.draw({}, 1), problem.seed);
    } catch (const FormulaError &error) {
      observer.note(std::format("There is no exact law to compare with. For exp(-potential / "
                                "temperature), {}.",
                                error.what()));
    }
  }

  Results run() {
    std::vector<SamplerOutput> outputs;
    outputs.reserve(problem.samplers.size());
    for (std::size_t index = 0; index < problem.samplers.size(); ++index)
      outputs.emplace_back(problem, index);
    std::vector<Columns> previews(outputs.size());
    {
      const PhaseTimer timer(observer, "sampling");
      for_each_with(Team::current(), outputs.size(),
                    [&](std::size_t k) { previews[k] = run_one(k, outputs[k]); });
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
    Results results = gathered(problem, std::move(outputs), observer);
    results.plots.push_back(std::move(distances));
    if (law)
      add_exact_results(results);
    return results;
  }

private:
  /// Returns some of the samples.
  Columns run_one(std::size_t index, SamplerOutput &output) {
    PotentialRun run(problem, index, formulas, start, law ? &law->slices : nullptr);
    const auto stops = reported_steps(output.sampler);
    for (std::size_t k = 0;
         const auto [value, error] : run.run(stops, law ? &law->projections : nullptr, counter))
      output.add("wasserstein", stops[k++], value, error);
    add_averages(run, output);
    output.add_samples(target.variables, std::move(run.saved));

    Columns preview = coordinates_of(run.preview);
    for (unsigned axis = 0; axis < preview.size(); ++axis)
      add_histogram(law ? Projections::marginal(run.projections(), axis,
                                                shown_range(law->projections, axis), n_bars)
                        : histogram_of(preview[axis], target.domain[axis]),
                    axis, output);
    if (law)
      doubt_if_far_from_law(output);
    return preview;
  }

  void add_averages(const PotentialRun &run, SamplerOutput &output) const {
    const std::size_t n_functions = target.dimension() + target.averages.size();
    std::vector<ChainSummary> summaries;
    summaries.reserve(n_functions);
    for (std::size_t function = 0; function < n_functions; ++function)
      summaries.push_back(run.summary(function));
    for (std::size_t k = 0; k < target.averages.size(); ++k) {
      const ChainSummary &summary = summaries[target.dimension() + k];
      const std::string &name = target.averages[k].name;
      if (!std::isfinite(summary.mean + summary.standard_error))
        throw InputError(keys::averages, std::format("{} is not finite at some samples", name));
      output.add(name, output.sampler.n_steps, summary.mean, summary.standard_error);
      output.add_mixing(summary, "_" + name);
    }
    if (output.sampler.method == SamplingMethod::ula)
      output.add_acceptance(1, 0, {});
    else {
      const ChainSummary acceptance = run.summary(n_functions);
      output.add_acceptance(acceptance.mean, acceptance.standard_error, run.step_sizes());
    }
    output.add_mixing(summaries);
  }

  /// Chains that all sit in one of several wells agree with each other, but not with the law.
  static void doubt_if_far_from_law(SamplerOutput &output) {
    const Series distances = output.history("wasserstein");
    if (!output.doubt && output.sampler.method != SamplingMethod::ula &&
        distances.y.back() > 6 * distances.error.back())
      output.doubt = std::format("the samples are {:.0f} standard errors from the exact law, so "
                                 "the chains have missed some of its mass",
                                 distances.y.back() / distances.error.back());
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
    for (Estimate average : law->averages) {
      average.time = std::ranges::max(problem.samplers, {}, &Sampler::n_steps).n_steps;
      if (std::isfinite(average.value + average.error))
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
  std::optional<ExactLaw> law;
};

} // namespace

Results sample(const SamplingProblem &problem, const TypedPotential &target, Observer &observer) {
  return Experiment(problem, target, observer).run();
}

} // namespace rhoflow
