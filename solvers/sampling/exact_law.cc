#include "solvers/sampling/exact_law.h"

#include "solvers/analysis/bounds.h"
#include "solvers/numerics/parallel.h"
#include "solvers/particles/batch_means.h"
#include "solvers/sampling/mixing.h"

#include <numeric>

namespace rhoflow {
namespace {

constexpr std::size_t n_batches = 64;
constexpr std::size_t draws_per_batch = 1 << 16;
constexpr std::uint64_t stream = 1ULL << 32;

} // namespace

double unseen_range(const Formula &formula, const Columns &samples, const Box &domain) {
  double sum = 0;
  bool varies = false;
  bool is_unbounded = false;
  for (const Formula &term : weighted_terms(formula)) {
    const std::vector<double> values = values_at(Evaluator(term), samples);
    const auto [least, most] = std::ranges::minmax(values);
    const double range = bounds(Tape(term), domain).width();
    // A few samples on the far flank of a narrow bump have not met it either.
    const bool is_seen =
        most > least &&
        (range == infinity || !(most - least < 1e-3 * range) ||
         most - least < 100 * (quantile_of(values, 0.99) - quantile_of(values, 0.01)));
    varies = varies || is_seen;
    is_unbounded = is_unbounded || range == infinity;
    sum += !is_seen && range < infinity ? range : 0;
  }
  return is_unbounded && !varies ? infinity : sum;
}

ExactLaw::ExactLaw(const Marginal &whole, const Basin &basin, std::span<const Average> averages,
                   std::uint64_t seed)
    : gibbs(whole.energy, 1, whole.domain, basin.bottom.point),
      slices(gibbs.sampler.draw({seed, stream, n_batches}, draws_per_batch), whole.domain),
      projections(slices, whole.dimension() == 1 ? 1 : n_batches), means(averages.size()) {
  if (whole.dimension() == 1)
    integrate({whole, basin});
  else
    draw(whole.domain, averages, seed);
}

void ExactLaw::integrate(const LineQuadrature &line) {
  std::vector<double> edges;
  for (std::size_t k = 0; k <= slices.n_bins; ++k)
    edges.push_back(slices.ranges[0].at(1.0 * k / slices.n_bins));
  const auto [x, weight] = line.nodes_between(std::move(edges));
  for (std::size_t i = 0; i < x.size(); ++i)
    projections.add(std::array{&x[i]}, std::array{0U}, weight[i]);
}

void ExactLaw::draw(const Box &domain, std::span<const Average> averages, std::uint64_t seed) {
  constexpr std::size_t batches_at_once = 8;
  Columns batch_means(averages.size(), std::vector<double>(n_batches));
  for (std::size_t first = 0; first < n_batches; first += batches_at_once) {
    std::vector<Columns> batches(batches_at_once);
    parallel_for(batches_at_once, [&](std::size_t k) {
      batches[k] = gibbs.sampler.draw({seed, stream, first + k}, draws_per_batch);
      for (std::size_t j = 0; j < means.size(); ++j) {
        const auto values = values_at(Evaluator(averages[j].formula), batches[k]);
        batch_means[j][first + k] = std::reduce(values.begin(), values.end()) / draws_per_batch;
      }
    });
    for (std::size_t k = 0; k < batches_at_once; ++k)
      projections.add(batches[k], std::vector<unsigned>(draws_per_batch, first + k));
  }
  const Columns some = gibbs.sampler.draw({seed, stream, 0}, draws_per_batch / 16);
  for (std::size_t j = 0; j < means.size(); ++j) {
    const BatchMean result(batch_means[j]);
    const double error =
        std::hypot(result.cautious_error(),
                   unseen_range(averages[j].formula, some, domain) / (n_batches * draws_per_batch));
    if (result.standard_error > 0 && std::abs(result.skewness) < 0.5)
      means[j] = {result.mean, std::isinf(error) ? result.cautious_error() : error};
  }
}

} // namespace rhoflow
