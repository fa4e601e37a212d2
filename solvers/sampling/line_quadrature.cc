#include "solvers/sampling/line_quadrature.h"

#include "solvers/analysis/layers.h"
#include "solvers/analysis/switches.h"

#include <boost/math/quadrature/gauss.hpp>

#include <ranges>

namespace rhoflow {
namespace {

constexpr unsigned n_gauss_points = 7;
/// Each range is this many times wider than the last, and has this many intervals.
constexpr double range_ratio = 16;
constexpr int intervals_a_range = 128;
/// Tails end here, or where the density is about to underflow.
constexpr double farthest = 1e140;
constexpr double faintest = 1e-280;
/// What an integral that converges like a power of 0.015 has left, beside its last octave.
constexpr double slow_remainder = 100;

LineQuadrature::Nodes gauss_nodes(std::span<const Interval> intervals) {
  using Gauss = boost::math::quadrature::gauss<double, n_gauss_points>;
  constexpr int half = n_gauss_points / 2;
  LineQuadrature::Nodes nodes;
  for (const Interval interval : intervals)
    for (int k = -half; k <= half; ++k) {
      nodes.x.push_back(interval.at(0.5 + std::copysign(Gauss::abscissa()[std::abs(k)], k) / 2));
      nodes.weight.push_back(interval.width() / 2 * Gauss::weights()[std::abs(k)]);
    }
  return nodes;
}

std::vector<Interval> intervals_between(std::vector<double> points) {
  std::ranges::sort(points);
  std::vector<Interval> intervals;
  for (const auto [lower, upper] : points | std::views::pairwise)
    if (lower < upper)
      intervals.push_back({lower, upper});
  return intervals;
}

struct IntervalSum {
  double value = 0;
  double size = 0;  ///< Of the integrand's magnitude.
  double outer = 0; ///< The part of that at the very end of a tail.
};

std::vector<IntervalSum> sums_over(std::span<const Interval> intervals, const Evaluator &function,
                                   const Evaluator &density) {
  const auto [x, weight] = gauss_nodes(intervals);
  const auto values = function(std::array{Argument(x)}, x.size());
  const auto densities = density(std::array{Argument(x)}, x.size());
  std::vector<IntervalSum> sums(intervals.size());
  for (std::size_t i = 0; i < x.size(); ++i)
    if (const double term = weight[i] * densities[i] * values[i]; std::isfinite(term)) {
      IntervalSum &sum = sums[i / n_gauss_points];
      sum.value += term;
      sum.size += std::abs(term);
      sum.outer += densities[i] < faintest || std::abs(x[i]) > farthest / 4 ? std::abs(term) : 0;
    }
  return sums;
}

} // namespace

LineQuadrature::LineQuadrature(const Marginal &law, const Basin &basin)
    : gibbs(law.energy, 1, law.domain, basin.bottom.point) {
  const Interval side = law.domain[0];
  const Interval hull = gibbs.sampler.hull()[0];
  const double centre = basin.bottom.point[0];
  const double beyond_mass = 8 * std::max(hull.upper - centre, centre - hull.lower);
  const auto around = [&](double reach) -> Interval {
    return {std::max(side.lower, centre - reach), std::min(side.upper, centre + reach)};
  };
  // A cusp has next to no width.
  double reach = std::max(basin.width[0], 1e-16 * beyond_mass);
  for (; reach < beyond_mass; reach *= range_ratio)
    ranges.push_back(around(reach));
  ranges.push_back(around(beyond_mass));
  for (const Interval range : ranges)
    for (int k = 0; k <= intervals_a_range; ++k)
      breaks.push_back(range.at(1.0 * k / intervals_a_range));
  for (const DensityCover::Piece &piece : gibbs.sampler.pieces())
    breaks.insert(breaks.end(), {piece.box[0].lower, piece.box[0].upper});
  const Tape density(gibbs.density);
  for (const auto end : {&Interval::lower, &Interval::upper})
    for (reach = beyond_mass; reach < farthest; reach *= 2) {
      const double x = breaks.emplace_back(around(reach).*end);
      if (x == side.*end || !(density(std::array{x}) > 0))
        break;
    }
  is_complete = add_features(law.energy, breaks);
  mass = integral_of(1, breaks);
}

bool LineQuadrature::add_features(const Formula &formula, std::vector<double> &points) const {
  bool has_all = true;
  for (const Interval range : ranges) {
    const Layers layers =
        find_layers(std::array{formula}, {range},
                    std::array{range.width() / (intervals_a_range * n_gauss_points)});
    points.append_range(layer_positions(layers.found, 0, range));
    points.append_range(switch_positions(formula, 0, range));
    has_all = has_all && layers.is_complete;
  }
  return has_all;
}

/// Intervals are halved until their halves agree with them.
LineQuadrature::Value LineQuadrature::integral_of(const Formula &formula,
                                                  std::vector<double> points) const {
  constexpr double round_off = 1e-13;
  constexpr int most_halvings = 200;
  constexpr std::size_t most_splits = 50'000;
  const Evaluator function(formula), density(gibbs.density);
  std::vector<Interval> open = intervals_between(std::move(points));
  std::vector<IntervalSum> wholes = sums_over(open, function, density);
  double size = 0;
  for (const IntervalSum &whole : wholes)
    size += whole.size;
  Value total{0, 10 * round_off * size};
  for (std::size_t round = 0, n_splits = 0; !open.empty(); ++round) {
    std::vector<Interval> halves;
    for (const Interval interval : open)
      halves.insert(halves.end(),
                    {{interval.lower, interval.centre()}, {interval.centre(), interval.upper}});
    const std::vector<IntervalSum> sums = sums_over(halves, function, density);
    std::vector<Interval> next;
    std::vector<IntervalSum> next_wholes;
    for (std::size_t k = 0; k < open.size(); ++k) {
      const double value = sums[2 * k].value + sums[2 * k + 1].value;
      const double change = std::abs(value - wholes[k].value);
      const bool is_settled = change <= round_off * size;
      if (!is_settled && round < most_halvings && n_splits < most_splits &&
          open[k].width() > round_off * magnitude(open[k]).upper) {
        ++n_splits;
        next.append_range(std::span(halves).subspan(2 * k, 2));
        next_wholes.append_range(std::span(sums).subspan(2 * k, 2));
        continue;
      }
      total.value += value;
      // What settles only after many halvings is at a singularity.
      total.error += (is_settled && round < most_halvings / 10 ? 1 : slow_remainder) * change +
                     slow_remainder * wholes[k].outer;
    }
    std::tie(open, wholes) = std::pair(std::move(next), std::move(next_wholes));
  }
  return total;
}

std::optional<LineQuadrature::Value> LineQuadrature::mean_of(const Formula &formula) const {
  std::vector<double> points = breaks;
  if (!add_features(formula, points) || !is_complete)
    return std::nullopt;
  const auto [value, error] = integral_of(formula, std::move(points));
  const double mean = value / mass.value;
  return Value{mean, (error + std::abs(mean) * mass.error) / mass.value};
}

LineQuadrature::Nodes LineQuadrature::nodes_between(std::vector<double> edges) const {
  edges.append_range(breaks);
  Nodes nodes = gauss_nodes(intervals_between(std::move(edges)));
  const auto densities = Evaluator(gibbs.density)(std::array{Argument(nodes.x)}, nodes.x.size());
  for (auto &&[weight, density] : std::views::zip(nodes.weight, densities))
    weight *= std::isfinite(density) ? density : 0;
  return nodes;
}

} // namespace rhoflow
