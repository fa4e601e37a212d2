#include "solvers/sampling/slices.h"

#include "solvers/formula/simd.h"

#include <numbers>
#include <numeric>

namespace rhoflow {
namespace {

constexpr std::size_t points_at_once = 256;

std::vector<Point> directions_in(std::size_t dimension) {
  if (dimension == 1)
    return {{1}};
  std::vector<Point> directions;
  if (dimension == 2)
    for (int k = 0; k < 6; ++k) {
      const double angle = k * std::numbers::pi / 12;
      directions.insert(directions.end(),
                        {{std::cos(angle), std::sin(angle)}, {-std::sin(angle), std::cos(angle)}});
    }
  else // The axes of symmetry of a cube.
    directions = {{1, 0, 0}, {0, 1, 0},  {0, 0, 1}, {1, 1, 0},  {1, -1, 0}, {1, 0, 1}, {1, 0, -1},
                  {0, 1, 1}, {0, 1, -1}, {1, 1, 1}, {1, 1, -1}, {1, -1, 1}, {-1, 1, 1}};
  for (Point &direction : directions) {
    const double length =
        std::sqrt(std::inner_product(direction.begin(), direction.end(), direction.begin(), 0.0));
    for (double &component : direction)
      component /= length;
  }
  return directions;
}

/// The mean of |f| over an interval on which f is linear between `a` and `b`.
double mean_magnitude(double a, double b) {
  return a * b >= 0 ? std::abs(a + b) / 2 : (a * a + b * b) / (2 * std::abs(a - b));
}

/// Returns the summed distances beyond each end. Rows past the dimension may hold any finite
/// numbers.
std::array<double, 2> find_bins(const Slices &slices, std::size_t slice,
                                const std::array<const double *, 3> &rows, std::size_t n,
                                int *bins) {
  std::array<double, 3> direction{};
  std::ranges::copy(slices.directions[slice], direction.begin());
  std::array<double, 2> overshoot{};
  simd::dispatch([&](auto) {
    const double a = direction[0], b = direction[1], c = direction[2];
    const double *const x = rows[0], *const y = rows[1], *const z = rows[2];
    const double lower = slices.ranges[slice].lower;
    const double upper = slices.ranges[slice].upper;
    const double n_bins = slices.n_bins;
    // Rounded up, so that the upper end itself falls in the bin beyond.
    const double scale = n_bins / (upper - lower) * (1 + 1e-14);
    double below = 0;
    double above = 0;
#pragma omp simd reduction(+ : below, above)
    for (std::size_t i = 0; i < n; ++i) {
      const double along = a * x[i] + b * y[i] + c * z[i];
      const double raised = along > lower ? along : lower;
      const double inside = raised < upper ? raised : upper;
      below += raised - along;
      above += raised - inside;
      bins[i] = static_cast<int>((inside - lower) * scale + (along > lower ? 1 : 0));
    }
    overshoot = {below, above};
  });
  return overshoot;
}

} // namespace

Slices::Slices(const Columns &points, const Box &domain)
    : directions(directions_in(points.size())), n_bins(points.size() == 1 ? 8192 : 1024) {
  for (const Point &direction : directions) {
    std::vector<double> along(points[0].size());
    for (std::size_t axis = 0; axis < points.size(); ++axis)
      for (std::size_t i = 0; i < along.size(); ++i)
        along[i] += direction[axis] * points[axis][i];
    // Not the extremes, which with heavy tails would leave the bulk in a single bin.
    const auto ranked = [&](std::size_t rank) {
      std::ranges::nth_element(along, along.begin() + rank);
      return along[rank];
    };
    const Interval range{ranked(along.size() / 200), ranked(along.size() - 1 - along.size() / 200)};
    const double margin = range.width() > 0 ? range.width() : 1 + std::abs(range.lower);
    const Interval limits = ranges.size() < points.size() ? domain[ranges.size()] : Interval{};
    ranges.push_back({std::max(range.lower - margin, limits.lower),
                      std::min(range.upper + margin, limits.upper)});
  }
}

Projections::Projections(const Slices &slices, std::size_t n_batches)
    : slices(&slices), n_batches(n_batches),
      weights(slices.directions.size() * n_batches * (slices.n_bins + 2)),
      overshoots(slices.directions.size()) {}

void Projections::add(std::span<const double *const> coordinates, std::span<const unsigned> batches,
                      double weight) {
  const int row_size = slices->n_bins + 2;
  std::array<int, points_at_once> entries;
  for (std::size_t first = 0; first < batches.size(); first += points_at_once) {
    const auto some = batches.subspan(first, std::min(points_at_once, batches.size() - first));
    std::array<const double *, 3> rows{};
    for (std::size_t axis = 0; axis < 3; ++axis)
      rows[axis] = coordinates[axis % coordinates.size()] + first;
    for (std::size_t slice = 0; slice < overshoots.size(); ++slice) {
      const auto overshoot = find_bins(*slices, slice, rows, some.size(), entries.data());
      for (const int end : {0, 1})
        overshoots[slice][end] += weight * overshoot[end];
      double *const bins = &weights[slice * n_batches * row_size];
      for (std::size_t i = 0; i < some.size(); ++i)
        bins[entries[i] + some[i] * row_size] += weight;
    }
  }
}

void Projections::add(const Columns &points, std::span<const unsigned> batches) {
  std::vector<const double *> coordinates;
  for (const std::vector<double> &column : points)
    coordinates.push_back(column.data());
  add(coordinates, batches, 1);
}

/// The distribution function along one slice, at the edges of the bins.
struct Projections::Pooled {
  Pooled(std::span<const Projections *const> parts, std::size_t slice)
      : range(parts[0]->slices->ranges[slice]), cdf(parts[0]->slices->n_bins + 1),
        variance(cdf.size()) {
    std::vector<double> crossed(cdf.size());
    std::vector<double> sums(cdf.size() + 1);
    double total = 0;
    double squares = 0;
    for (const Projections *part : parts) {
      for (std::size_t batch = 0; batch < part->n_batches; ++batch) {
        const double *const bins = &part->weights[(slice * part->n_batches + batch) * sums.size()];
        std::partial_sum(bins, bins + sums.size(), sums.begin());
        const double weight = sums.back();
        for (std::size_t k = 0; k < cdf.size(); ++k) {
          cdf[k] += sums[k];
          variance[k] += sums[k] * sums[k];
          crossed[k] += sums[k] * weight;
        }
        total += weight;
        squares += weight * weight;
      }
      for (const int end : {0, 1})
        overshoot[end] += part->overshoots[slice][end];
    }
    for (std::size_t k = 0; k < cdf.size(); ++k) {
      cdf[k] /= total;
      const double scatter = variance[k] - cdf[k] * (2 * crossed[k] - cdf[k] * squares);
      const double pairs = total * total - squares;
      variance[k] = pairs > 1e-9 * squares ? std::max(0.0, scatter / pairs) : 0;
    }
    for (double &distance : overshoot)
      distance /= total;
  }

  double bin_width() const { return range.width() / (cdf.size() - 1); }

  Interval range;
  std::vector<double> cdf;
  std::vector<double> variance;
  std::array<double, 2> overshoot{};
};

Interval Projections::bulk(std::span<const Projections *const> parts, unsigned axis, double tail) {
  const Pooled pooled(parts, axis);
  const auto quantile = [&](double share) {
    return pooled.range.lower +
           pooled.bin_width() * (std::ranges::lower_bound(pooled.cdf, share) - pooled.cdf.begin());
  };
  return {quantile(tail) - pooled.bin_width(), quantile(1 - tail)};
}

Series Projections::marginal(std::span<const Projections *const> parts, unsigned axis,
                             Interval range, std::size_t n_bars) {
  const Pooled pooled(parts, axis);
  const auto edge = [&](double x) -> std::size_t {
    return std::clamp(std::round((x - pooled.range.lower) / pooled.bin_width()), 0.0,
                      pooled.cdf.size() - 1.0);
  };
  const std::size_t stride = 1 + (edge(range.upper) - edge(range.lower)) / n_bars;
  Series bars{{}, {}, {}, Series::Style::bars};
  for (std::size_t k = edge(range.lower); k < edge(range.upper) && k + stride < pooled.cdf.size();
       k += stride) {
    bars.x.push_back(pooled.range.lower + (k + stride / 2.0) * pooled.bin_width());
    bars.y.push_back((pooled.cdf[k + stride] - pooled.cdf[k]) / (stride * pooled.bin_width()));
  }
  return bars;
}

Projections::Distance Projections::wasserstein(std::span<const Projections *const> parts,
                                               const Projections &law) {
  const std::size_t n_slices = law.overshoots.size();
  Distance distance{};
  for (std::size_t slice = 0; slice < n_slices; ++slice) {
    const Pooled sampled(parts, slice);
    const Pooled exact(std::array{&law}, slice);
    const double width = sampled.bin_width() / n_slices;
    for (std::size_t k = 0; k + 1 < sampled.cdf.size(); ++k) {
      distance.value += width * mean_magnitude(sampled.cdf[k] - exact.cdf[k],
                                               sampled.cdf[k + 1] - exact.cdf[k + 1]);
      distance.error += width * std::sqrt(sampled.variance[k] + exact.variance[k]);
    }
    // Beyond the bins, the side with less mass is all that could have been matched otherwise.
    for (const int end : {0, 1}) {
      distance.value += std::abs(sampled.overshoot[end] - exact.overshoot[end]) / n_slices;
      distance.error += std::min(sampled.overshoot[end], exact.overshoot[end]) / n_slices;
    }
  }
  return distance;
}

} // namespace rhoflow
