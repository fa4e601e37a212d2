#include "solvers/fokker_planck/importance.h"

#include "solvers/fokker_planck/point_loops.h"

#include <numbers>

namespace rhoflow::conforming {
namespace {

/// An error of a ten-thousandth of what is allowed in the bulk is usual in a tail.
constexpr double greatest_unweighted_worth = 1e4;
/// The highest power of the distance. A steeper weight would spoil the Krylov projection.
constexpr double steepest_weight = 6;

} // namespace

Importance::Importance(const Space &space, std::span<const double> density,
                       std::span<const double> worth, double mean_square)
    : leverage(std::fmax(std::sqrt(mean_square) / ordinary_worth, 1)),
      greatest_worth(std::fmax(space.team->max(std::ranges::max(worth)) / ordinary_worth, 1)),
      dim(space.dim) {
  if (greatest_worth * ordinary_worth < greatest_unweighted_worth)
    return;
  // Moments of ρ² exist even where those of ρ do not.
  for (unsigned d = 0; d < dim; ++d) {
    const auto mean_of = [&](const auto &function) {
      const auto sums = space.team->sums(sums_over_points(density.size(), [&](std::size_t point) {
        const double share = space.weights[point] * density[point] * density[point];
        return std::array{share * function(space.points[d][point]), share};
      }));
      return sums[0] / sums[1];
    };
    centre[d] = mean_of(std::identity());
    spread[d] = std::sqrt(mean_of([&](double x) { return (x - centre[d]) * (x - centre[d]); }));
    if (!std::isnormal(spread[d]))
      return;
  }
  std::vector<double> shells(worth.size());
  for (std::size_t point = 0; point < worth.size(); ++point)
    shells[point] = shell_of(space.position(point));
  log_weights.resize(1 + std::lround(space.team->max(std::ranges::max(shells))));
  for (std::size_t point = 0; point < worth.size(); ++point) {
    double &entry = log_weights[std::lround(shells[point])];
    entry = std::max(entry, std::log(worth[point]));
  }
  space.team->reduce(log_weights, Team::Reduction::max);
  for (std::size_t k = 1; k < log_weights.size(); ++k)
    log_weights[k] = std::max(log_weights[k], log_weights[k - 1]);
  for (std::size_t k = log_weights.size() - 1; k > 0; --k)
    log_weights[k - 1] =
        std::max(log_weights[k - 1], log_weights[k] - steepest_weight * std::numbers::ln2);
}

double Importance::shell_of(const Vec &x) const {
  double square = 1;
  for (unsigned d = 0; d < dim; ++d)
    square += std::pow((x[d] - centre[d]) / spread[d], 2);
  return std::log2(square) / 2;
}

double Importance::weight(const Vec &x) const {
  if (log_weights.size() < 2)
    return 1;
  const double shell = shell_of(x);
  const std::size_t k = std::min(static_cast<std::size_t>(shell), log_weights.size() - 2);
  const double log_worth = std::lerp(log_weights[k], log_weights[k + 1], shell - 1.0 * k);
  // By Cauchy and Schwarz, the root of a shell's volume turns its L² norm into a bound on a sum.
  return std::exp(log_worth - log_weights[0] + 0.5 * dim * std::numbers::ln2 * shell);
}

void Importance::include(const Importance &other) {
  const double greater = std::max(leverage, other.leverage);
  if (other.greatest_worth > greatest_worth)
    *this = other;
  leverage = greater;
}

} // namespace rhoflow::conforming
