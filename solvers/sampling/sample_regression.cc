#include "solvers/numerics/bookmark.h"
#include "solvers/numerics/parallel.h"
#include "solvers/particles/batch_means.h"
#include "solvers/sampling/regression_network.h"
#include "solvers/sampling/sample.h"
#include "solvers/sampling/sampler_output.h"

#include <format>
#include <numeric>
#include <ranges>

namespace rhoflow {
namespace {

/// The posterior's prediction is averaged over at most this many samples of each chain.
constexpr std::uint64_t max_predictions = 2000;
constexpr std::size_t min_prediction_batches = 8;
/// The diagnostics follow the predictions for this many rows.
constexpr std::size_t n_traced_rows = 16;
constexpr std::size_t most_traced_chains = 256;
/// Hidden layers make many modes, which only several chains can show.
constexpr std::size_t least_network_chains = 4;

/// Steps 0, 1, 2, 5, 10, ... and then twenty even stretches.
std::vector<std::uint64_t> reported_steps(std::uint64_t n_steps) {
  std::vector<std::uint64_t> steps{0};
  for (std::uint64_t decade = 1; decade < n_steps; decade *= 10)
    for (const std::uint64_t factor : {1, 2, 5})
      if (20 * factor * decade < n_steps)
        steps.push_back(factor * decade);
  for (std::uint64_t k = 1; k <= 20; ++k)
    if (k * n_steps / 20 > steps.back())
      steps.push_back(k * n_steps / 20);
  return steps;
}

double mean_squared_error(const std::vector<double> &predictions, const Examples &examples) {
  return std::transform_reduce(predictions.begin(), predictions.end(), examples.targets.begin(),
                               0.0, std::plus(),
                               [](double a, double b) { return (a - b) * (a - b); }) /
         predictions.size();
}

/// Some samples' predictions, added up.
struct PredictionSum {
  std::vector<double> sum;
  double count = 0;

  void add(const std::vector<double> &predictions, double n_samples, double sign = 1) {
    sum.resize(predictions.size());
    for (std::size_t i = 0; i < sum.size(); ++i)
      sum[i] += sign * predictions[i];
    count += sign * n_samples;
  }
  double loss(const Examples &examples) const {
    std::vector<double> mean = sum;
    for (double &prediction : mean)
      prediction /= count;
    return mean_squared_error(mean, examples);
  }

  template <class Archive>
  void serialize(Archive &archive) {
    archive(sum, count);
  }
};

/// What is left of a chain when it has ended. Its weights may be millions, so they are not kept.
struct ChainRecord {
  ChainSums acceptance;
  ChainSums watched_loss; ///< On the test set or, without one, on the training set.
  std::vector<double> train_loss = {}, test_loss = {}; ///< At the reported steps.
  std::vector<PredictionSum> batches = {};
  double step_size = 0;
  std::span<std::vector<double>> saved_rows = {};
  Columns trace = {}; ///< Functions that the symmetries of the network leave alone.

  template <class Archive>
  void serialize(Archive &archive) {
    archive(acceptance, watched_loss, train_loss, test_loss, batches, step_size, saved_rows, trace);
  }
};

class RegressionRun {
public:
  RegressionRun(const SamplingProblem &problem, const NetworkShape &shape, SamplerOutput &output)
      : problem(problem), output(output), sampler(output.sampler), shape(shape),
        training(shape.regression.training), test(shape.regression.test),
        watched(test.n_rows() > 0 ? test : training), steps(reported_steps(sampler.n_steps)),
        n_kept(sampler.n_steps - sampler.burn_in), n_predictions(std::min(n_kept, max_predictions)),
        trace_length(std::min(n_predictions, std::max<std::uint64_t>(4096 / problem.n_chains, 32))),
        saved(sampler, problem.n_chains, problem.n_saved_samples, shape.n_parameters) {}

  void run(StepCounter &counter) {
    add_chains(problem.n_chains, counter);
    add_losses("train_loss", &ChainRecord::train_loss);
    if (test.n_rows() > 0) {
      add_losses("test_loss", &ChainRecord::test_loss);
      add_posterior_loss();
    }
    std::vector<double> step_sizes(records.size());
    std::ranges::transform(records, step_sizes.begin(), &ChainRecord::step_size);
    const ChainSummary acceptance = summary(&ChainRecord::acceptance);
    output.add_acceptance(acceptance.mean, acceptance.standard_error, step_sizes);
    const ChainSummary loss = summary(&ChainRecord::watched_loss);
    std::vector<Mixing> functions = mixing(loss);
    if (!doubt_about(functions) && shape.layers.size() > 1 &&
        records.size() < least_network_chains) {
      add_chains(least_network_chains, counter);
      functions = mixing(loss);
    }
    output.add_mixing(std::array{loss}, functions);
    output.add_doubt(doubt_about(functions));
    // Chains that have not mixed may all err alike, so their number counts for nothing.
    if (Estimate *const posterior = output.last("posterior_test_loss"); posterior && output.doubt)
      posterior->error =
          std::max(posterior->error * std::sqrt(std::max(problem.n_chains, min_prediction_batches)),
                   loss.half_chain_spread);
    if (problem.n_saved_samples > 0)
      output.add_samples(shape.parameter_names(), std::move(saved));
  }

private:
  /// Runs as many more as make `n_chains`.
  void add_chains(std::size_t n_chains, StepCounter &counter) {
    const std::size_t first = records.size();
    records.resize(n_chains, {ChainSums(1, problem.n_chains, n_kept),
                              ChainSums(1, problem.n_chains, n_predictions)});
    for (std::size_t chain = first; chain < n_chains; ++chain)
      records[chain].saved_rows = saved.rows_of(chain, 1);
    deal_out(counter.observer.journal(),
             std::format("traced regression {}, from {}", output.index, first),
             std::span(records).subspan(first),
             [&](std::size_t k, Bookmark &bookmark) { run_chain(first + k, counter, bookmark); });
  }

  std::vector<std::size_t> traced_rows() const {
    const std::size_t n = std::min(n_traced_rows, watched.n_rows());
    return {std::from_range, std::views::iota(0UZ, n) | std::views::transform([&](std::size_t k) {
                               return k * watched.n_rows() / n;
                             })};
  }

  /// In the order of the traces.
  std::vector<Mixing> mixing(const ChainSummary &watched_loss) const {
    const std::string set = test.n_rows() > 0 ? "test" : "training";
    std::vector<Mixing> functions{{std::format("the {} loss", set), true},
                                  {"the training loss"},
                                  {"the norm of the weights"}};
    for (const std::size_t row : traced_rows())
      functions.push_back({std::format("the prediction for {} row {}", set, row + 1)});
    functions[0].add_moments(watched_loss);
    const std::size_t n_traced = std::min(records.size(), most_traced_chains);
    for (std::size_t k = 0; k < functions.size(); ++k) {
      std::vector<double> trace;
      for (std::size_t time = 0; time < trace_length; ++time)
        for (const ChainRecord &record : std::span(records).first(n_traced))
          trace.push_back(record.trace[time][k]);
      functions[k].add_ranks(trace, n_traced);
    }
    return functions;
  }

  void run_chain(std::size_t chain, StepCounter &counter, Bookmark &bookmark) {
    constexpr double blow_up = 1e12;
    auto potential = std::make_unique<RegressionNetwork>(shape);
    RegressionNetwork &network = *potential;
    Chains chains(std::move(potential), {}, sampler, problem.temperature, 1,
                  shape.initial_parameters({problem.seed, 0, chain}),
                  {problem.seed, output.index + 1, chain});
    ChainRecord &record = records[chain];
    const auto loss_on = [&](const Examples &examples) {
      return mean_squared_error(network.predict(chains.position.data(), examples), examples);
    };
    bookmark.resume(chains, record);
    counter.add(chains.n_steps_taken);
    for (const std::uint64_t stop : std::span(steps).subspan(record.train_loss.size())) {
      while (chains.n_steps_taken < stop) {
        chains.step();
        if (chains.n_steps_taken > sampler.burn_in)
          keep_sample(chain, chains, network);
        if (chains.n_steps_taken % 16 == 0)
          chains.require_finite();
        counter.add(1);
        bookmark.offer(chains, record);
      }
      record.train_loss.push_back(loss_on(training));
      if (!(record.train_loss.back() <= blow_up * record.train_loss.front()))
        chains.report_divergence();
      if (test.n_rows() > 0)
        record.test_loss.push_back(loss_on(test));
    }
    record.step_size = chains.step_size;
  }

  void keep_sample(std::size_t chain, const Chains &chains, RegressionNetwork &network) {
    ChainRecord &record = records[chain];
    record.acceptance.add(chains.accepted);
    saved.offer(chains, chain);
    const std::uint64_t n_before = chains.n_steps_taken - sampler.burn_in - 1;
    if ((n_before + 1) * n_predictions / n_kept == n_before * n_predictions / n_kept)
      return;
    const std::vector<double> predictions = network.predict(chains.position.data(), watched);
    const double loss = mean_squared_error(predictions, watched);
    record.watched_loss.add(std::array{loss});
    if (chain < most_traced_chains &&
        (n_before + 1) * n_predictions / n_kept * trace_length / n_predictions >
            record.trace.size()) {
      const std::vector<double> &weights = chains.position;
      record.trace.push_back(
          {loss,
           test.n_rows() > 0
               ? mean_squared_error(network.predict(weights.data(), training), training)
               : loss,
           std::transform_reduce(weights.begin(), weights.end(), weights.begin(), 0.0)});
      for (const std::size_t row : traced_rows())
        record.trace.back().push_back(predictions[row]);
    }
    if (test.n_rows() > 0) {
      const std::size_t n_batches =
          std::min(n_chunks(min_prediction_batches, problem.n_chains), n_predictions);
      record.batches.resize(n_batches);
      record.batches[n_before * n_batches / n_kept].add(predictions, 1);
    }
  }

  ChainSummary summary(ChainSums ChainRecord::*sums) const {
    std::vector<const ChainSums *> parts(records.size());
    std::ranges::transform(records, parts.begin(),
                           [&](const ChainRecord &record) { return &(record.*sums); });
    return ChainSummary(parts);
  }

  /// A lone chain has no others to compare with, so its own late fluctuation stands in.
  void add_losses(const std::string &name, std::vector<double> ChainRecord::*losses) {
    const auto late = std::span(records[0].*losses).subspan(steps.size() / 2);
    const double fluctuation = BatchMean(late).standard_error * std::sqrt(late.size());
    for (std::size_t k = 0; k < steps.size(); ++k) {
      std::vector<double> values(records.size());
      std::ranges::transform(records, values.begin(),
                             [&](const ChainRecord &record) { return (record.*losses)[k]; });
      const BatchMean loss(values);
      output.add(name, steps[k], loss.mean, records.size() > 1 ? loss.standard_error : fluctuation);
    }
  }

  /// The error is the jackknife's, over chains or stretches of them, with its estimate of the bias:
  /// noise in the averaged prediction can only raise the loss.
  void add_posterior_loss() {
    PredictionSum all;
    for (const ChainRecord &record : records)
      for (const PredictionSum &batch : record.batches)
        all.add(batch.sum, batch.count);
    std::vector<double> without_one;
    for (const ChainRecord &record : records)
      for (const PredictionSum &batch : record.batches) {
        PredictionSum rest = all;
        rest.add(batch.sum, batch.count, -1);
        without_one.push_back(rest.loss(test));
      }
    const BatchMean rest(without_one);
    output.add("posterior_test_loss", sampler.n_steps, all.loss(test),
               std::hypot(rest.standard_error, rest.mean - all.loss(test)) *
                   (without_one.size() - 1));
  }

  const SamplingProblem &problem;
  SamplerOutput &output;
  const Sampler &sampler;
  const NetworkShape &shape;
  const Examples &training;
  const Examples &test;
  const Examples &watched;
  std::vector<std::uint64_t> steps;
  std::uint64_t n_kept;
  std::uint64_t n_predictions;
  std::uint64_t trace_length;
  SampleStore saved;
  std::vector<ChainRecord> records;
};

Plot loss_plot(const std::string &quantity, const std::string &title,
               const std::vector<SamplerOutput> &outputs) {
  Plot plot{quantity, title + ", averaged over chains", {"steps", true}, {"mean squared error"}};
  Interval range = Interval::empty();
  for (const SamplerOutput &output : outputs) {
    plot.series.push_back(output.history(quantity));
    for (const double loss : plot.series.back().y)
      range.include(loss);
  }
  plot.y.is_logarithmic = range.upper > 30 * range.lower;
  return plot;
}

} // namespace

Results sample(const SamplingProblem &problem, const Regression &regression, Observer &observer) {
  const PhaseTimer timer(observer, "sampling");
  const NetworkShape shape(regression);
  StepCounter counter(problem, observer);
  const auto run = [&](SamplerOutput &output) {
    RegressionRun(problem, shape, output).run(counter);
  };
  std::vector<SamplerOutput> outputs = outputs_for(problem);
  std::ranges::for_each(outputs, run);
  add_ula_biases(problem, outputs, std::array<std::string, 1>{"posterior_test_loss"}, {}, run,
                 observer);
  std::vector plots{loss_plot("test_loss", "Test loss", outputs),
                    loss_plot("train_loss", "Training loss", outputs)};
  Results results = gathered(std::move(outputs), observer);
  results.plots = std::move(plots);
  return results;
}

} // namespace rhoflow
