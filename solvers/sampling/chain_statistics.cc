#include "solvers/sampling/chain_statistics.h"

#include "solvers/formula/simd.h"
#include "solvers/particles/batch_means.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace rhoflow {
namespace {

/// From this many chains on, their means alone give the error, whatever the autocorrelation.
constexpr std::size_t many_chains = 32;
/// Of all chains together, since Geyer's sums may take the square of this.
constexpr std::uint64_t max_batches = 2048;

double mean_of(std::span<const double> values) {
  return std::reduce(values.begin(), values.end()) / values.size();
}

double variance_of(std::span<const double> values) {
  return values.size() < 2 ? 0 : std::pow(BatchMean(values).standard_error, 2) * values.size();
}

/// For a lone chain, vector instructions run along time.
void add_run(std::span<const double> values, double origin, double &total, double &square_total) {
  double sum = 0;
  double squares = 0;
#pragma omp simd reduction(+ : sum, squares)
  for (std::size_t step = 0; step < values.size(); ++step) {
    sum += values[step] - origin;
    squares += (values[step] - origin) * (values[step] - origin);
  }
  total += sum;
  square_total += squares;
}

/// The means of long stretches of the chains, enough to show the shape of their law.
std::vector<double> stretch_means(const std::vector<std::vector<double>> &batch_means) {
  const std::size_t length = batch_means[0].size();
  const std::size_t n_each = std::min(length, 2 * many_chains / batch_means.size());
  std::vector<double> means;
  for (const std::span<const double> chain : batch_means)
    for (std::size_t k = 0; k < n_each; ++k)
      means.push_back(mean_of(chain.first((k + 1) * length / n_each).subspan(k * length / n_each)));
  return means;
}

/// Sets the members that tell how far the mean is from the central limit.
void add_shape(std::span<const double> stretches, ChainSummary &summary) {
  BatchMean mean(stretches);
  const double n = stretches.size();
  // Normal values show a skewness of sqrt(6) / n, and a concentration of 3 / n.
  mean.skewness = std::max(0.0, std::abs(mean.skewness) - 2 * std::sqrt(6) / n);
  const double scatter = mean.standard_error * std::sqrt(n * (n - 1));
  summary.cautious_error =
      summary.standard_error * (scatter > 0 ? mean.cautious_error() / mean.standard_error : 1);
  double concentration = 0;
  for (const double value : stretches)
    concentration += std::pow((value - mean.mean) / scatter, 4);
  summary.is_concentrated = concentration > std::max(0.05, 6 / n);
}

struct LongRunVariance {
  double value; ///< The number of terms times the variance of their mean.
  double n_lags;
};

/// Differences between the series' means count as correlation at every lag.
LongRunVariance geyer_estimate(std::vector<std::vector<double>> series) {
  const std::size_t length = series[0].size();
  std::vector<double> means;
  for (std::vector<double> &terms : series) {
    means.push_back(mean_of(terms));
    for (double &term : terms)
      term -= means.back();
  }
  const double between = variance_of(means);
  const auto covariance = [&](std::size_t lag) {
    double sum = 0;
    for (const std::vector<double> &terms : series)
      sum += std::transform_reduce(terms.begin() + lag, terms.end(), terms.begin(), 0.0);
    return between + sum / (length * series.size());
  };
  double total = -covariance(0);
  double pair = 2 * covariance(0);
  std::size_t lag = 0;
  for (; lag + 1 < length; lag += 2) {
    pair = std::min(pair, covariance(lag) + covariance(lag + 1));
    if (pair <= 0)
      break;
    total += 2 * pair;
  }
  return {std::max(total, covariance(0) / std::log10(10.0 * length)), 1.0 * lag};
}

} // namespace

ChainSums::ChainSums(std::size_t n_chains, std::size_t n_all_chains, std::uint64_t n_samples)
    : batch_length(n_all_chains >= many_chains ? std::max<std::uint64_t>(1, n_samples / 2)
                                               : 1 + n_samples * n_all_chains / max_batches),
      open_sum(n_chains), square_sum(n_chains) {}

void ChainSums::add(std::span<const double> values) {
  const std::size_t n = open_sum.size();
  if (origin.empty())
    origin.assign(values.begin(), values.begin() + n);
  while (!values.empty()) {
    const std::size_t n_steps = std::min(values.size() / n, batch_length - n_added % batch_length);
    simd::dispatch([&](auto) {
      if (n == 1)
        return add_run(values.first(n_steps), origin[0], open_sum[0], square_sum[0]);
      for (std::size_t step = 0; step < n_steps; ++step)
#pragma omp simd
        for (std::size_t i = 0; i < n; ++i) {
          const double difference = values[step * n + i] - origin[i];
          open_sum[i] += difference;
          square_sum[i] += difference * difference;
        }
    });
    values = values.subspan(n_steps * n);
    n_added += n_steps;
    if (n_added % batch_length == 0) {
      closed_sums.append_range(open_sum);
      std::ranges::fill(open_sum, 0);
    }
  }
}

ChainSummary::ChainSummary(std::span<const ChainSums *const> parts) {
  const double n = parts[0]->n_added;
  const double batch_length = parts[0]->batch_length;
  std::vector<std::vector<double>> batch_means;
  std::vector<double> chain_means, half_means, half_changes;
  double within_chains = 0;
  double within_halves = 0;
  for (const ChainSums *part : parts)
    for (std::size_t i = 0, size = part->origin.size(); i < size; ++i) {
      std::vector<double> &means = batch_means.emplace_back();
      double sum = part->open_sum[i];
      for (std::size_t k = i; k < part->closed_sums.size(); k += size) {
        sum += part->closed_sums[k];
        means.push_back(part->origin[i] + part->closed_sums[k] / batch_length);
      }
      chain_means.push_back(part->origin[i] + sum / n);
      const double early = mean_of(std::span(means).first(means.size() / 2));
      const double late = mean_of(std::span(means).last(means.size() / 2));
      half_means.insert(half_means.end(), {early, late});
      half_changes.push_back(late - early);
      const double spread = std::max(0.0, part->square_sum[i] / n - std::pow(sum / n, 2));
      within_chains += spread;
      within_halves += std::max(0.0, spread - std::pow((late - early) / 2, 2));
    }

  n_chains = chain_means.size();
  mean = mean_of(chain_means);
  variance = within_chains / n_chains + variance_of(chain_means);
  if (variance <= std::pow(1e-14 * mean, 2)) {
    variance = 0;
    return;
  }
  // Chains that never move are infinitely far from mixing; a large number says so.
  const double within = std::max(within_halves / n_chains, 1e-12 * variance);
  half_chain_spread = std::sqrt(variance_of(half_means));
  const double between = variance_of(half_means) / within;
  r_hat = std::sqrt((1 - 2 / n) * (1 + between));
  r_hat_error = between / (2 * r_hat) * std::sqrt(2 / (2 * n_chains - 1));
  if (const double changes = variance_of(half_changes); changes > 0) {
    drift = std::abs(mean_of(half_changes)) / std::sqrt(changes / n_chains);
    memory = 4 * variance_of(chain_means) / changes;
  }
  if (n_chains >= many_chains) {
    standard_error = BatchMean(chain_means).standard_error;
    degrees_of_freedom = n_chains - 1;
    add_shape(chain_means, *this);
    return;
  }
  const std::vector<double> stretches = stretch_means(batch_means);
  const double n_batches = n_chains * batch_means[0].size();
  const auto [long_run, n_lags] = geyer_estimate(std::move(batch_means));
  standard_error = std::sqrt(long_run * batch_length / (n * n_chains));
  degrees_of_freedom = std::max(1.0, n_batches / (2 * n_lags + 1));
  add_shape(stretches, *this);
}

} // namespace rhoflow
