#pragma once

#include "solvers/problem/common.h"
#include "solvers/problem/plot.h"

namespace rhoflow {

/// Fine bins along a few directions, of which the first are the axes.
struct Slices {
  /// The bins cover the bulk of `points`, and a wide margin within `domain`. One to three
  /// dimensions.
  Slices(const Columns &points, const Box &domain);

  std::vector<Point> directions;
  std::vector<Interval> ranges;
  std::size_t n_bins;
};

/// Histograms of weighted points along all slices, kept apart for nearly independent batches.
class Projections {
public:
  Projections(const Slices &slices, std::size_t n_batches);

  /// `coordinates[axis][i]` belongs to the batch `batches[i]`.
  void add(std::span<const double *const> coordinates, std::span<const unsigned> batches,
           double weight);
  void add(const Columns &points, std::span<const unsigned> batches);

  /// The density along an axis, in at most `n_bars` bins between the edges nearest to `range`.
  static Series marginal(std::span<const Projections *const> parts, unsigned axis, Interval range,
                         std::size_t n_bars);
  /// Where all but the share `tail` of the weight lies, on either side.
  static Interval bulk(std::span<const Projections *const> parts, unsigned axis, double tail);

  struct Distance {
    double value;
    /// The standard error of the distribution functions, integrated: the size that sampling noise
    /// alone would give the distance, and a bound on the distance's own standard error.
    double error;

    template <class Archive>
    void serialize(Archive &archive) {
      archive(value, error);
    }
  };
  /// W1 between all `parts` together and `law`, averaged over the slices.
  static Distance wasserstein(std::span<const Projections *const> parts, const Projections &law);

  template <class Archive>
  void serialize(Archive &archive) {
    archive(weights, overshoots);
  }

private:
  struct Pooled;

  const Slices *slices;
  std::size_t n_batches;
  /// By slice, batch and bin, with a bin more at each end for all that lies beyond.
  std::vector<double> weights;
  /// For each slice, the weighted distances beyond its lower and its upper end.
  std::vector<std::array<double, 2>> overshoots;
};

} // namespace rhoflow
