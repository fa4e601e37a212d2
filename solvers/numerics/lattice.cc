#include "solvers/numerics/lattice.h"

#include <complex>
#include <map>
#include <numbers>
#include <numeric>
#include <random>
#include <utility>

namespace rhoflow {
namespace {

/// The plane lattice (1, a) / n is good if the continued fraction of a / n has small terms.
Index plane_badness(Index a, Index n) {
  Index sum = 0;
  for (; a > 0; n = std::exchange(a, n % a))
    sum += (n / a) * (n / a);
  return sum;
}

/// Calls `use(i, i * step mod n)` for each i < n.
template <class Use>
void for_each_multiple(Index step, Index n, const Use &use) {
  for (Index i = 0, multiple = 0; i < n; ++i) {
    use(i, multiple);
    multiple += multiple + step < n ? step : step - n;
  }
}

/// Candidates coprime to n, the best in the plane first.
std::vector<Index> candidates(Index n) {
  std::vector<std::pair<Index, Index>> rated;
  const Index stride = n / 8192 + 1;
  for (Index i = 1; i <= n / 2; i += stride)
    for (Index a = i; a < i + stride; ++a)
      if (std::gcd(a, n) == 1) {
        rated.emplace_back(plane_badness(a, n), a);
        break;
      }
  std::ranges::sort(rated);
  std::vector<Index> best(std::min<std::size_t>(rated.size(), 48));
  for (std::size_t i = 0; i < best.size(); ++i)
    best[i] = rated[i].second;
  return best;
}

Vector random_shift(std::mt19937_64 &random, std::size_t dimension) {
  Vector shift(dimension);
  for (double &along : shift)
    along = std::generate_canonical<double, 53>(random);
  return shift;
}

} // namespace

/// Component by component, each minimising the worst error on smooth periodic functions.
Lattice::Lattice(Index n_points, unsigned dimension) : n_points(n_points), generator{1} {
  const auto steps = candidates(n_points);
  if (dimension > 1)
    generator.push_back(steps.front());
  if (dimension > 2) {
    const auto u = Eigen::ArrayXd::LinSpaced(n_points, 0, 1 - 1.0 / n_points);
    const Vector kernel = 1 + std::numbers::pi * std::numbers::pi * (u * u - u + 1.0 / 6);
    Vector product = kernel;
    while (generator.size() < dimension) {
      for_each_multiple(generator.back(), n_points,
                        [&](Index i, Index j) { product[i] *= kernel[j]; });
      std::pair<double, Index> best{infinity, 1};
      for (const Index step : steps) {
        double error = 0;
        for_each_multiple(step, n_points,
                          [&](Index i, Index j) { error += product[i] * kernel[j]; });
        best = std::min(best, {error, step});
      }
      generator.push_back(best.second);
    }
  }
  std::ranges::reverse(generator);
}

Matrix Lattice::aliased_waves() const {
  constexpr std::size_t n_waves = 32;
  const Index reach = std::min<Index>(n_points, 1 << 13);
  const Index dimension = generator.size();
  // Waves are rated by the product of their wave numbers. The last step of the generator is 1.
  std::multimap<double, Vector> best;
  Vector wave(dimension);
  const auto visit = [&](const auto &self, Index axis, Index product, Index phase) -> void {
    if (axis + 1 < dimension) {
      for (Index k = axis == 0 ? 0 : -reach / product; k <= reach / product; ++k) {
        wave[axis] = k;
        self(self, axis + 1, product * std::max<Index>(1, std::abs(k)),
             phase + k * generator[axis]);
      }
      return;
    }
    wave[axis] = -std::remainder(phase, n_points);
    const double rating = product * std::max(1.0, std::abs(wave[axis]));
    if ((best.size() < n_waves || rating < best.rbegin()->first) && !wave.isZero(0))
      best.emplace(rating, wave);
    if (best.size() > n_waves)
      best.erase(std::prev(best.end()));
  };
  visit(visit, 0, 1, 0);
  Matrix waves(best.size(), dimension);
  for (Index row = 0; const auto &[rating, one] : best)
    waves.row(row++) = one;
  return waves;
}

Matrix Lattice::replica(std::uint64_t seed, std::size_t index) const {
  constexpr int n_candidates = 24;
  const Matrix waves = aliased_waves();
  std::mt19937_64 random(seed);
  // The errors in each wave, summed over the shifts so far.
  Eigen::ArrayXcd sums = Eigen::ArrayXcd::Zero(waves.rows());
  const auto errors = [&](const Vector &shift) -> Eigen::ArrayXcd {
    return (waves * shift).unaryExpr([](double turns) {
      return std::polar(1.0, 2 * std::numbers::pi * turns);
    });
  };
  Vector chosen;
  for (std::size_t r = 0; r <= index; ++r) {
    double least = infinity;
    for (int k = 0; k < (r == 0 ? 1 : n_candidates); ++k) {
      const Vector shift = random_shift(random, generator.size());
      if (const double clustering = (sums + errors(shift)).abs2().square().sum();
          clustering < least)
        std::tie(least, chosen) = std::pair(clustering, shift);
    }
    sums += errors(chosen);
  }
  return shifted_by(chosen);
}

Matrix Lattice::points(std::uint64_t shift_seed) const {
  std::mt19937_64 random(shift_seed);
  return shifted_by(random_shift(random, generator.size()));
}

Matrix Lattice::shifted_by(const Vector &shift) const {
  Matrix points(n_points, generator.size());
  for (Index axis = 0; axis < points.cols(); ++axis) {
    for_each_multiple(generator[axis], n_points, [&](Index i, Index multiple) {
      const double u = static_cast<double>(multiple) / n_points + shift[axis];
      points(i, axis) = u < 1 ? u : u - 1;
    });
  }
  return points;
}

} // namespace rhoflow
