#include "solvers/particles/shared_noise.h"

#include "solvers/particles/network.h"
#include "solvers/problem/input_error.h"

#include <functional>
#include <numeric>

namespace rhoflow {
namespace {

/// Increments are drawn for intervals of this level, and shared out by Brownian bridges.
constexpr int top_noise_level = 20;
/// Beyond the substreams of the networks.
constexpr std::uint64_t noise_substream = std::uint64_t{1} << 24U;
constexpr double max_noise_intervals = 4e6;
/// The most that an interval may be, times the fastest rate of training. The variance that
/// increments at the centres give is then off by under 3%.
constexpr double max_interval_stiffness = 0.4;
/// Times that differ by this share are the same, typed in different ways.
constexpr double time_round_off = 1e-12;

/// The greatest level whose intervals are no longer than `length`.
int level_within(double length, double learning_rate) {
  return static_cast<int>(std::clamp<double>(std::floor(std::log2(length / learning_rate) + 1e-9),
                                             -60, top_noise_level));
}

} // namespace

NoisePath::NoisePath(const MeanFieldProblem &problem, Batch examples, std::uint64_t number)
    : examples(std::move(examples)), batches(*problem.batches),
      random{problem.particles.seed, number, noise_substream + 1} {}

/// Turns the Brownian increments over an interval into those over one of its halves.
void NoisePath::narrow(std::vector<double> &increments, const NoiseInterval &half) const {
  RandomStream stream = random;
  stream.substream += top_noise_level - half.level;
  std::vector<double> normals(increments.size());
  stream.normal(half.index / 2, normals);
  const double deviation = (half.index % 2 == 0 ? 1 : -1) * std::sqrt(half.length / 2);
  for (std::size_t q = 0; q < normals.size(); ++q)
    increments[q] = increments[q] / 2 + deviation * normals[q];
}

std::vector<double> NoisePath::increments(const NoiseInterval &interval) const {
  if (interval.level < top_noise_level) {
    auto whole = increments({interval.level + 1, interval.index / 2, 2 * interval.length});
    narrow(whole, interval);
    return whole;
  }
  std::vector<double> normals(examples.size());
  random.normal(interval.index, normals);
  for (double &normal : normals)
    normal *= std::sqrt(interval.length);
  return normals;
}

std::vector<double> NoisePath::as_weights(std::vector<double> increments) const {
  for (std::size_t q = 0; q < increments.size(); ++q)
    increments[q] *= std::sqrt(batches.theta() * examples.weights[q]);
  const double total = std::reduce(increments.begin(), increments.end());
  for (std::size_t q = 0; q < increments.size(); ++q)
    increments[q] -= examples.weights[q] * total;
  return increments;
}

std::vector<double> NoisePath::weights(const NoiseInterval &interval) const {
  return as_weights(increments(interval));
}

/// One Brownian bridge for each binary digit of the time.
std::vector<double> NoisePath::weights_until(const NoiseInterval &interval, double time) const {
  std::vector<double> sum(examples.size());
  std::vector<double> rest = increments(interval);
  NoiseInterval around = interval;
  for (double left = time - interval.span().lower; left > time_round_off * time;) {
    std::vector<double> first = rest;
    narrow(first, around.half(0));
    const bool is_in_second = left >= around.length / 2 - time_round_off * time;
    around = around.half(is_in_second ? 1 : 0);
    if (is_in_second) {
      left -= around.length;
      std::ranges::transform(sum, first, sum.begin(), std::plus());
      std::ranges::transform(rest, first, rest.begin(), std::minus());
    } else
      rest = std::move(first);
  }
  return as_weights(std::move(sum));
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
  const double accurate = max_interval_stiffness / stiffness();
  const int step_level = level_within(std::fmin(rate, accurate), rate);
  step_length = std::ldexp(rate, step_level);

  // A first guess: some hundred intervals, and up to 1e5 where stiffness needs them.
  const double merged = std::max(std::fmin(end / 512, accurate), end / 1e5);
  const double longest = std::min(merged, problem.discretization.time_step.value_or(infinity));
  const int level = std::max(step_level, level_within(longest, rate));
  usual_length = std::ldexp(rate, level);
  require_few_intervals();
  // A merged interval is short beside the time that has passed, as the noise is small at first.
  const auto add_graded = [&](this const auto &self, const NoiseInterval &interval) -> void {
    if (interval.index >= 4 || interval.level == step_level)
      return add(interval, infinity);
    self(interval.half(0));
    self(interval.half(1));
  };
  for (std::uint64_t index = 0; index * usual_length < end; ++index)
    add_graded({level, index, usual_length});
}

void SharedNoise::require_few_intervals() const {
  if (problem.output_times.back() / usual_length > max_noise_intervals)
    throw InputError(problem.discretization.time_step ? keys::time_step : keys::learning_rate,
                     "up to the last output time, the noise would need more than 4 million "
                     "increments");
}

void SharedNoise::add(NoiseInterval interval, double longest) {
  if (interval.span().lower >= problem.output_times.back())
    return;
  if (interval.length > longest) {
    add(interval.half(0), longest);
    return add(interval.half(1), longest);
  }
  const double centre = interval.span().centre();
  const auto later = std::ranges::upper_bound(problem.output_times, centre * (1 + time_round_off));
  const bool is_at_output =
      later != problem.output_times.begin() && *(later - 1) >= centre * (1 - time_round_off);
  interval.kick_time = is_at_output ? *(later - 1) : centre;
  intervals.push_back(interval);
}

SharedNoise SharedNoise::halved(int count, bool splits_steps) const {
  const auto shortened = [&](double length) {
    return std::max(std::ldexp(length, -count), splits_steps ? 0 : step_length);
  };
  SharedNoise finer = *this;
  finer.usual_length = shortened(usual_length);
  if (!splits_steps)
    finer.require_few_intervals();
  finer.intervals.clear();
  for (const NoiseInterval &interval : intervals)
    finer.add(interval, shortened(interval.length));
  return finer;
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
  return std::ranges::lower_bound(intervals, time, {}, &NoiseInterval::kick_time) -
         intervals.begin();
}

std::optional<std::vector<double>> SharedNoise::lag(const NoisePath &path, double time) const {
  const auto around =
      std::ranges::upper_bound(intervals, time * (1 + time_round_off), {},
                               [](const NoiseInterval &interval) { return interval.span().upper; });
  if (around == intervals.end() || around->span().lower >= time * (1 - time_round_off))
    return std::nullopt;
  std::vector<double> weights = path.weights_until(*around, time);
  if (around->kick_time < time)
    std::ranges::transform(weights, path.weights(*around), weights.begin(), std::minus());
  return weights;
}

} // namespace rhoflow
