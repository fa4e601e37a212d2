#include "solvers/formula/parser.h"
#include "solvers/particles/density_sampler.h"

#include <gtest/gtest.h>

#include <numbers>
#include <numeric>

namespace rhoflow {
namespace {

constexpr std::size_t n = 400'000;

double normal_cdf(double x) {
  return std::erfc(-x / std::numbers::sqrt2) / 2;
}

/// Kolmogorov's test, which a true sample fails once in a thousand.
void expect_law(std::vector<double> sample, const std::function<double(double)> &cdf) {
  std::ranges::sort(sample);
  double distance = 0;
  for (std::size_t i = 0; i < sample.size(); ++i)
    distance = std::max(distance, std::abs(cdf(sample[i]) - (i + 0.5) / sample.size()));
  EXPECT_LT(distance * std::sqrt(sample.size()), 1.95);
}

std::vector<double> normals(const RandomStream &random, std::uint64_t counter, std::size_t size) {
  std::vector<double> values(size);
  random.normal(counter, values);
  return values;
}

TEST(Random, NumbersFollowTheirLaws) {
  std::vector<double> values(n);
  RandomStream{}.uniform(0, values);
  expect_law(values, [](double x) { return x; });
  values = normals({}, 0, n);
  expect_law(values, normal_cdf);
  double fourth_moment = 0;
  for (const double x : values)
    fourth_moment += x * x * x * x / n;
  EXPECT_NEAR(fourth_moment, 3, 4 * std::sqrt(96.0 / n));
}

TEST(Random, NeighbouringAddressesAndEntriesAreUncorrelated) {
  const auto values = normals({}, 0, n + 128);
  const auto expect_uncorrelated = [&](const double *other) {
    EXPECT_LT(std::abs(std::inner_product(other, other + n, values.begin(), 0.0)),
              4.5 * std::sqrt(n));
  };
  for (const RandomStream &other : {RandomStream{2}, RandomStream{1, 1}, RandomStream{1, 0, 1}})
    expect_uncorrelated(normals(other, 0, n).data());
  expect_uncorrelated(normals({}, 1, n).data());
  for (std::size_t lag = 1; lag <= 128; ++lag)
    expect_uncorrelated(&values[lag]);
}

TEST(Random, AnEntryDoesNotDependOnTheLengthOfTheSpan) {
  auto many = normals({7, 3}, 5, 1000);
  many.resize(131);
  EXPECT_EQ(many, normals({7, 3}, 5, 131));
}

TEST(DensitySampler, DrawsFromFarNarrowPeaksAndJumps) {
  const std::vector<std::string> names{"x", "y"};
  const Formula density =
      parse_formula("(exp(-x^2/2) + 100*exp(-(100*(x - 50))^2/2)) * (1 + 2*(y > 0.3))", names);
  const Columns points = DensitySampler(density, {{}, {0, 1}}).draw({}, n);
  expect_law(points[0], [](double x) { return (normal_cdf(x) + normal_cdf(100 * (x - 50))) / 2; });
  expect_law(points[1], [](double y) { return (y + 2 * std::max(y - 0.3, 0.0)) / 2.4; });
}

} // namespace
} // namespace rhoflow
