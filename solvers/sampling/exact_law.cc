#include "solvers/sampling/exact_law.h"

#include "solvers/analysis/switches.h"
#include "solvers/numerics/parallel.h"
#include "solvers/particles/batch_means.h"

#include <numeric>

namespace rhoflow {
namespace {

constexpr std::size_t n_batches = 64;
constexpr std::size_t draws_per_batch = 1 << 16;
constexpr std::uint64_t stream = 1ULL << 32;

/// Points between which the density and the averaged formulas are smooth and resolved.
std::vector<double> break_points(const TypedPotential &target, const DensitySampler &sampler,
                                 const Slices &slices) {
  const Interval hull = sampler.hull()[0];
  std::vector<double> points = switch_positions(target.potential, 0, hull);
  for (const Average &average : target.averages)
    for (const double x : switch_positions(average.formula, 0, hull))
      points.push_back(x);
  for (std::size_t k = 0; k <= slices.n_bins; ++k)
    points.push_back(slices.ranges[0].at(1.0 * k / slices.n_bins));
  for (const DensityCover::Piece &piece : sampler.pieces())
    for (int k = 0; k <= 16; ++k)
      points.push_back(piece.box[0].at(k / 16.0));
  // Tails are followed far beyond the mass, for averages that grow in them.
  for (int k = 0; k < 2000; ++k)
    for (const double side : {-0.5, 0.5}) {
      const double x = slices.ranges[0].at(0.5 + side * std::pow(1.01, k));
      if (target.domain[0].contains(x))
        points.push_back(x);
    }
  std::ranges::sort(points);
  return points;
}

struct WeightedPoints {
  std::vector<double> x, weight;
};

/// The three-point Gauss rule on `n_parts` equal parts of each interval, times the density.
WeightedPoints quadrature(const std::vector<double> &breaks, int n_parts, const Formula &density) {
  WeightedPoints rule;
  const double offset = std::sqrt(0.15);
  for (std::size_t k = 0; k + 1 < breaks.size(); ++k)
    for (int part = 0; part < n_parts; ++part)
      for (const int node : {-1, 0, 1}) {
        const Interval span{breaks[k], breaks[k + 1]};
        rule.x.push_back(span.at((part + 0.5 + node * offset) / n_parts));
        rule.weight.push_back(span.width() / n_parts * (node == 0 ? 8 : 5) / 18);
      }
  const auto values = Evaluator(density)(std::array{Argument(rule.x)}, rule.x.size());
  WeightedPoints kept;
  for (std::size_t i = 0; i < values.size(); ++i)
    if (const double weight = rule.weight[i] * values[i]; weight > 0 && std::isfinite(weight)) {
      kept.x.push_back(rule.x[i]);
      kept.weight.push_back(weight);
    }
  return kept;
}

/// The mean of a formula, counting it only within `range`.
double mean_within(const Formula &formula, const WeightedPoints &rule, Interval range) {
  const auto values = Evaluator(formula)(std::array{Argument(rule.x)}, rule.x.size());
  double sum = 0;
  for (std::size_t i = 0; i < values.size(); ++i)
    sum += range.contains(rule.x[i]) ? values[i] * rule.weight[i] : 0;
  return sum / std::reduce(rule.weight.begin(), rule.weight.end());
}

} // namespace

ExactLaw::ExactLaw(const TypedPotential &target, double temperature, const Point &hint,
                   std::uint64_t seed)
    : gibbs(target.potential, temperature, target.domain, hint),
      slices(gibbs.sampler.draw({seed, stream, n_batches}, draws_per_batch), target.domain),
      projections(slices, target.dimension() == 1 ? 1 : n_batches) {
  if (target.dimension() == 1)
    integrate(target);
  else
    draw(target, seed);
}

void ExactLaw::integrate(const TypedPotential &target) {
  const std::vector<double> breaks = break_points(target, gibbs.sampler, slices);
  const WeightedPoints rough = quadrature(breaks, 1, gibbs.density);
  const WeightedPoints rule = quadrature(breaks, 2, gibbs.density);
  for (std::size_t i = 0; i < rule.x.size(); ++i)
    projections.add(std::array{&rule.x[i]}, std::array{0U}, rule.weight[i]);
  for (const auto &[name, formula] : target.averages) {
    const double value = mean_within(formula, rule, {});
    const double size = mean_within(Formula::apply(Operation::abs, {formula}), rule, {});
    const double change = value - mean_within(formula, rough, gibbs.sampler.hull()[0]);
    averages.push_back({"exact_" + name, 0, value, 3 * std::abs(change) + 1e-12 * size});
  }
}

void ExactLaw::draw(const TypedPotential &target, std::uint64_t seed) {
  constexpr std::size_t batches_at_once = 8;
  Columns means(target.averages.size(), std::vector<double>(n_batches));
  for (std::size_t first = 0; first < n_batches; first += batches_at_once) {
    std::vector<Columns> batches(batches_at_once);
    parallel_for(batches_at_once, [&](std::size_t k) {
      batches[k] = gibbs.sampler.draw({seed, stream, first + k}, draws_per_batch);
      const std::vector<Argument> arguments(batches[k].begin(), batches[k].end());
      for (std::size_t j = 0; j < means.size(); ++j) {
        const auto values = Evaluator(target.averages[j].formula)(arguments, draws_per_batch);
        means[j][first + k] = std::reduce(values.begin(), values.end()) / draws_per_batch;
      }
    });
    for (std::size_t k = 0; k < batches_at_once; ++k)
      projections.add(batches[k], std::vector<unsigned>(draws_per_batch, first + k));
  }
  for (std::size_t j = 0; j < means.size(); ++j) {
    const BatchMean result(means[j]);
    if (result.standard_error > 0)
      averages.push_back(
          {"exact_" + target.averages[j].name, 0, result.mean, result.standard_error});
  }
}

} // namespace rhoflow
