#include "solvers/particles/shared_noise.h"

#include "solvers/particles/network.h"
#include "solvers/problem/input_error.h"

#include <numeric>

namespace rhoflow {
namespace {

/// Increments are drawn for intervals of this level, and shared out by Brownian bridges.
constexpr int top_noise_level = 20;
/// Beyond the substreams of the networks.
constexpr std::uint64_t noise_substream = std::uint64_t{1} << 24U;
constexpr double max_noise_intervals = 4e6;

} // namespace

NoisePath::NoisePath(const MeanFieldProblem &problem, Batch examples, std::uint64_t number)
    : examples(std::move(examples)), batches(*problem.batches),
      random{problem.particles.seed, number, noise_substream + 1} {}

std::vector<double> NoisePath::weights(const NoiseInterval &interval) const {
  std::vector<double> increments(examples.size());
  std::vector<double> normals(examples.size());
  RandomStream stream = random;
  for (int level = top_noise_level; level >= interval.level; --level, ++stream.substream) {
    const std::uint64_t index = interval.index >> std::min(level - interval.level, 63);
    const double length = std::ldexp(batches.learning_rate, level);
    const bool is_top = level == top_noise_level;
    stream.normal(is_top ? index : index / 2, normals);
    const double deviation =
        is_top ? std::sqrt(length) : (index % 2 == 0 ? 1 : -1) * std::sqrt(length / 2);
    for (std::size_t q = 0; q < normals.size(); ++q)
      increments[q] = increments[q] / 2 + deviation * normals[q];
  }
  for (std::size_t q = 0; q < increments.size(); ++q)
    increments[q] *= std::sqrt(batches.theta() * examples.weights[q]);
  const double total = std::reduce(increments.begin(), increments.end());
  for (std::size_t q = 0; q < increments.size(); ++q)
    increments[q] -= examples.weights[q] * total;
  return increments;
}

SharedNoise::SharedNoise(const MeanFieldProblem &problem)
    : n_examples(problem.inputs.size() == 1 && std::holds_alternative<TargetFunction>(problem.task)
                     ? 128
                     : 1024),
      problem(problem), source(problem) {
  if (const auto *data = std::get_if<DataSet>(&problem.task))
    n_examples = std::min(n_examples, data->targets.size());
  const double end = problem.output_times.back();
  const double rate = problem.batches->learning_rate;
  const auto given = problem.discretization.time_step;
  const double longest =
      given ? *given : std::max(std::min(std::max(rate, end / 512), 0.4 / stiffness()), end / 1e5);
  const int level = static_cast<int>(
      std::clamp<double>(std::floor(std::log2(longest / rate) + 1e-9), -60, top_noise_level));
  usual_length = std::ldexp(rate, level);
  if (end / usual_length > max_noise_intervals)
    throw InputError(given ? keys::time_step : keys::learning_rate,
                     "the noise would need more than 4 million increments");
  for (std::uint64_t index = 0; index * usual_length < end; ++index)
    add({level, index, usual_length});
}

/// An increment acts all at once, so it must be short beside an output time, and must not reach far
/// across one.
void SharedNoise::add(const NoiseInterval &interval) {
  const double start = interval.index * interval.length;
  const auto output = std::ranges::upper_bound(problem.output_times, start * (1 + 1e-12));
  if (output == problem.output_times.end())
    return;
  const bool straddles = *output < (start + interval.length) * (1 - 1e-12);
  const double longest = std::min(usual_length, *output / 4) / (straddles ? 8 : 1);
  if (interval.length <= longest * (1 + 1e-9))
    return intervals.push_back(interval);
  for (const std::uint64_t half : {0, 1})
    add({interval.level - 1, 2 * interval.index + half, interval.length / 2});
}

/// About the fastest rate of training: the Frobenius norm of the kernel MF (19), for weights that
/// have grown as large as the target needs.
double SharedNoise::stiffness() const {
  constexpr std::size_t n_units = 128;
  constexpr std::size_t n_inputs = 48;
  const RandomStream fixed{0, 0, noise_substream};
  const Columns units =
      DensitySampler(problem.initial_density, problem.domain).draw(fixed, n_units);
  const Batch batch = source.independent({0, 1, noise_substream}, n_inputs);
  const NetworkFormulas formulas(problem);
  // For each input: the values of all units, then their derivatives.
  Columns features(n_inputs, std::vector<double>(n_units * units.size()));
  const auto mean_product = [](std::span<const double> a, std::span<const double> b, double n) {
    return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0) / n;
  };
  double unit_square = 0;
  for (std::size_t q = 0; q < n_inputs; ++q) {
    std::vector<Argument> arguments(units.begin(), units.end() - 1);
    for (const auto &input : batch.inputs)
      arguments.emplace_back(input[q]);
    std::vector<double *> results(units.size());
    for (std::size_t k = 0; k < results.size(); ++k)
      results[k] = &features[q][k * n_units];
    formulas.unit_and_gradient(arguments, n_units, results);
    const auto values = std::span(features[q]).first(n_units);
    unit_square += mean_product(values, values, n_units * n_inputs);
  }
  const double weight =
      std::sqrt(mean_product(units.back(), units.back(), n_units) +
                mean_product(batch.targets, batch.targets, n_inputs) / unit_square);
  for (auto &feature : features)
    for (double &derivative : std::span(feature).subspan(n_units))
      derivative *= weight;
  double square = 0;
  for (std::size_t p = 0; p < n_inputs; ++p)
    for (std::size_t q = 0; q < p; ++q)
      square += std::pow(mean_product(features[p], features[q], n_units), 2);
  return std::sqrt(2 * square / (n_inputs * (n_inputs - 1))) + problem.noise.weight_decay;
}

NoisePath SharedNoise::path(std::uint64_t number) const {
  return {problem, source.spread({problem.particles.seed, number, noise_substream}, n_examples),
          number};
}

std::size_t SharedNoise::first_from(double time) const {
  return std::ranges::lower_bound(intervals, time, {}, &NoiseInterval::centre) - intervals.begin();
}

} // namespace rhoflow
