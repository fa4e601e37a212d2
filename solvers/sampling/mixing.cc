#include "solvers/sampling/mixing.h"

#include <boost/math/distributions/chi_squared.hpp>
#include <boost/math/distributions/fisher_f.hpp>
#include <boost/math/distributions/normal.hpp>
#include <boost/math/distributions/students_t.hpp>

#include <algorithm>
#include <format>
#include <numeric>
#include <utility>

namespace rhoflow {
namespace {

/// Half a chain is then worth ten independent samples.
constexpr double max_r_hat = 1.05;
/// With fewer, the errors themselves are uncertain by more than a quarter.
constexpr double min_effective_samples = 100;
/// How often each of the two tests of significance may doubt chains that have mixed.
constexpr double false_alarm_rate = 1e-4;
/// The halves of a chain are then correlated by a third.
constexpr double telling_memory = 2;

ChainSummary summary_of(std::span<const double> trace, std::size_t n_chains) {
  ChainSums sums(n_chains, n_chains, trace.size() / n_chains);
  sums.add(trace);
  return ChainSummary(std::array{&std::as_const(sums)});
}

/// Equal values share the mean of their ranks.
std::vector<double> normal_scores(std::span<const double> values) {
  namespace policies = boost::math::policies;
  const boost::math::normal_distribution<double, policies::policy<policies::promote_double<false>>>
      normal;
  std::vector<std::pair<double, std::size_t>> sorted(values.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    sorted[i] = {values[i], i};
  std::ranges::sort(sorted, [](const auto &a, const auto &b) { return a.first < b.first; });
  std::vector<double> scores(values.size());
  for (std::size_t first = 0, end = 0; first < sorted.size(); first = end) {
    while (end < sorted.size() && sorted[end].first == sorted[first].first)
      ++end;
    const double score =
        quantile(normal, ((first + end + 1) / 2.0 - 0.375) / (sorted.size() + 0.25));
    for (std::size_t k = first; k < end; ++k)
      scores[sorted[k].second] = score;
  }
  return scores;
}

std::vector<double> distances_from_median(std::span<const double> trace) {
  std::vector<double> distances(std::from_range, trace);
  const double median = quantile_of(distances, 0.5);
  for (double &value : distances)
    value = std::abs(value - median);
  return distances;
}

void add_r_hat(const ChainSummary &summary, Mixing &mixing) {
  mixing.n_half_chains = 2 * summary.n_chains;
  mixing.r_hat = std::max(mixing.r_hat, summary.r_hat);
  mixing.r_hat_error = std::max(mixing.r_hat_error, summary.r_hat_error);
}

/// The worst of many estimates of a variance is this many times the truth, by chance alone.
double allowance_for(double n_functions, double n_half_chains) {
  // A few long chains estimate it from their autocorrelations too.
  const double freedom = std::max(n_half_chains - 1, 15.0);
  return std::max(
      1.0, quantile(boost::math::chi_squared(freedom), n_functions / (n_functions + 1)) / freedom);
}

} // namespace

double quantile_of(std::vector<double> values, double share) {
  const auto place = values.begin() + std::lround(share * (values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

void Mixing::add_ranks(std::span<const double> trace, std::size_t n_chains) {
  constexpr double tail = 0.05;
  if (!std::ranges::all_of(trace, [](double value) { return std::isfinite(value); }) ||
      !(summary_of(trace, n_chains).variance > 0))
    return;
  const std::vector<double> scores = normal_scores(trace);
  const ChainSummary bulk = summary_of(scores, n_chains);
  bulk_size = bulk.effective_sample_size();
  size_uncertainty = std::sqrt(2 / bulk.degrees_of_freedom);
  for (const ChainSummary &summary :
       {bulk, summary_of(normal_scores(distances_from_median(trace)), n_chains)}) {
    add_r_hat(summary, *this);
    // A result may be a rare event, of which one visit spans both halves of a chain.
    if (!is_result && summary.memory > telling_memory) {
      const boost::math::fisher_f ratio(n_chains - 1, n_chains - 1);
      chance_of_memory = std::min(chance_of_memory, cdf(complement(ratio, summary.memory)));
    }
  }
  for (const double share : {tail, 1 - tail}) {
    std::vector<double> is_below = scores;
    const double edge = quantile_of(scores, share);
    for (double &value : is_below)
      value = value <= edge;
    if (const ChainSummary summary = summary_of(is_below, n_chains); summary.variance > 0)
      tail_size = std::min(tail_size, summary.effective_sample_size());
  }
}

void Mixing::add_moments(const ChainSummary &summary) {
  if (!(summary.variance > 0))
    return;
  add_r_hat(summary, *this);
  mean_size = summary.effective_sample_size();
  if (is_result && summary.drift > 0)
    chance_of_drift =
        2 * cdf(complement(boost::math::students_t(summary.n_chains - 1), summary.drift));
}

std::optional<std::string> doubt_about(std::span<const Mixing> functions) {
  const double n_results = std::ranges::count(functions, true, &Mixing::is_result);
  double worst = 1;
  std::optional<std::string> doubt;
  const auto size_of = [](const Mixing &one) {
    return std::min({one.mean_size, one.bulk_size, one.tail_size});
  };
  for (const Mixing &one : functions) {
    const double excess = std::max((one.r_hat * one.r_hat - 1) / (max_r_hat * max_r_hat - 1),
                                   min_effective_samples / size_of(one));
    if (excess <= worst)
      continue;
    const double allowance =
        allowance_for(one.is_result ? n_results : functions.size() - n_results, one.n_half_chains);
    if (excess / allowance <= worst)
      continue;
    worst = excess / allowance;
    doubt = std::format("the chains have not mixed: {} has an R-hat of {:.3g} and {:.0f} effective "
                        "samples, where at most {} and at least {} are needed; take more steps",
                        one.name, one.r_hat, size_of(one), max_r_hat, min_effective_samples);
  }
  for (const Mixing &one : functions)
    if (!doubt && one.chance_of_memory * 2 * functions.size() < false_alarm_rate)
      doubt = std::format("the chains have not mixed: some keep to their own values of {} "
                          "throughout; take more steps",
                          one.name);
  for (const Mixing &one : functions)
    if (!doubt && one.is_result && one.chance_of_drift * n_results < false_alarm_rate)
      doubt = std::format("the chains have not forgotten their start: {} differs between their "
                          "first and second halves; take a longer burn-in",
                          one.name);
  return doubt;
}

bool has_heavy_tail(std::span<const double> trace, double effective_size) {
  constexpr std::size_t least_tail = 20;
  std::vector<double> tail = distances_from_median(trace);
  const double edge = quantile_of(tail, 1 - std::min(0.2, 3 / std::sqrt(trace.size())));
  std::erase_if(tail, [&](double value) { return !(value > edge); });
  if (tail.size() < least_tail)
    return false;
  for (double &value : tail)
    value -= edge;

  // Zhang and Stephens (2009): the posterior mean of theta = -shape / scale, on a grid.
  const double n = tail.size();
  const auto shape_at = [&](double theta) {
    return std::transform_reduce(tail.begin(), tail.end(), 0.0, std::plus(),
                                 [&](double value) { return std::log1p(-theta * value); }) /
           n;
  };
  const int n_grid = 30 + std::sqrt(n);
  const double largest = std::ranges::max(tail);
  const double quartile = quantile_of(tail, 0.25);
  std::vector<double> thetas, likelihoods;
  for (int j = 0; j < n_grid; ++j) {
    const double theta =
        thetas.emplace_back(1 / largest + (1 - std::sqrt(n_grid / (j + 0.5))) / (3 * quartile));
    const double shape = shape_at(theta);
    likelihoods.push_back(n * (std::log(-theta / shape) - shape - 1));
  }
  const double top = std::ranges::max(likelihoods);
  double sum = 0, total = 0;
  for (int j = 0; j < n_grid; ++j) {
    sum += thetas[j] * std::exp(likelihoods[j] - top);
    total += std::exp(likelihoods[j] - top);
  }
  const double shape = shape_at(sum / total);
  const double n_independent = n * std::min(1.0, effective_size / trace.size());
  return shape - 2 * (1 + shape) / std::sqrt(n_independent) > 0.5;
}

} // namespace rhoflow
