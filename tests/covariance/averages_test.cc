#include "solvers/covariance/batch_noise.h"
#include "solvers/covariance/solve.h"
#include "solvers/problem/input_error.h"
#include "tests/support/mean_field.h"

#include <gtest/gtest.h>

#include <format>
#include <numbers>
#include <random>

namespace rhoflow::testing {
namespace {

using Assignments = std::vector<std::string>;

/// Without the means, whose own tests are elsewhere.
Results variances_of(const std::string &name, Assignments assignments, Observer &observer) {
  assignments.insert(assignments.begin(), {"Tolerance=1e-4", "Fluctuations/Tolerance=0.01"});
  const MeanFieldModel model(mean_field_problem(name, assignments));
  Results results;
  solve_covariance(Survey(model), results, observer);
  return results;
}

Results variances_of(const std::string &name, const Assignments &assignments) {
  Observer silent;
  return variances_of(name, assignments, silent);
}

Results linear_variances(const std::string &averages, Assignments more = {}) {
  more.insert(more.begin(),
              {"Output times=0.2, 0.5", "Observables/Probes=", "Observables/Averages=" + averages});
  return variances_of("linear_unit", more);
}

void expect_variance(const Results &results, const std::string &name, double time, double exact) {
  const Estimate *found = results.find(name, time);
  ASSERT_TRUE(found) << name;
  EXPECT_FALSE(results.shortfall) << name;
  EXPECT_TRUE(found->meets_tolerance()) << name;
  EXPECT_NEAR(found->value, exact, std::min(2 * found->error, 0.01 * exact)) << name;
}

/// A unit that is nearly zero exerts no force, so each unit is an Ornstein-Uhlenbeck process.
Assignments free_units(const std::string &averages) {
  return {"Network/Unit=1e-6*exp(-(x - y)^2)",
          "Network/Weight decay=0.5",
          "Network/Temperature=0.4",
          "Output times=1",
          "Observables/Averages=" + averages,
          "Observables/Probes=",
          "Fluctuations/Sources=initialization"};
}
const double free_mean = 0.2 * std::exp(-0.5); ///< Of c.
const double free_variance = 0.8 + (0.49 - 0.8) * std::exp(-1);

double free_share_above(double c) {
  return std::erfc((c - free_mean) / std::sqrt(2 * free_variance)) / 2;
}

// For the unit y x, y + c and y - c are scaled by exp(-s) and exp(s), where s obeys an ordinary
// differential equation in their mean squares. The exact values follow from its sensitivities and
// from Gaussian integrals.
constexpr double variance_of_y = 0.65279523;
constexpr double sgd_variance_of_y = 0.86046533;

TEST(Averages, AConstantChangesNoVarianceAndAFactorItsSquare) {
  std::mt19937 random(14);
  std::uniform_real_distribution<double> exponent(-20, 20);
  std::string averages = "hidden: sqrt((y + 1e6)^2)";
  std::vector<double> factors;
  for (int k = 0; k < 6; ++k) {
    factors.push_back(std::pow(10, exponent(random)));
    averages += std::format("; a{}: {}*(y - {})", k, factors[k], std::pow(10, exponent(random)));
  }
  const Results results = linear_variances(averages);
  expect_variance(results, "variance_hidden", 0.5, variance_of_y);
  expect_variance(results, "sgd_variance_hidden", 0.5, sgd_variance_of_y);
  for (int k = 0; k < 6; ++k) {
    const double square = factors[k] * factors[k];
    expect_variance(results, std::format("variance_a{}", k), 0.5, square * variance_of_y);
    expect_variance(results, std::format("sgd_variance_a{}", k), 0.5, square * sgd_variance_of_y);
  }
}

TEST(Averages, TheOffsetOfTheBumpsChangesNoVariance) {
  const Results results = variances_of(
      "sine_bumps_variance",
      {"Network/Unit=exp(-(x - y)^2/0.18)", "Initial density/Formula=exp(-y^2 - c^2)",
       "Output times=1, 5", "Observables/Averages=far: y + 2000", "Observables/Probes=0.5"});
  EXPECT_NEAR(results.find("variance_far", 5)->value, 0.56812, 0.001);
  EXPECT_NEAR(results.find("sgd_variance_far", 5)->value, 0.029014, 0.0001);
}

TEST(Averages, AConstantCountsIfTheWidthIsRandom) {
  const Results results =
      linear_variances("far: y + 2000; near: y - 1", {"Fluctuations/Width law=poisson"});
  expect_variance(results, "variance_far", 0.5, 4002661.7);
  expect_variance(results, "variance_near", 0.5, 0.76491895);
  expect_variance(results, "sgd_variance_far", 0.5, sgd_variance_of_y);
}

TEST(Averages, TheDirectMethodIgnoresAConstantToo) {
  const Results results =
      linear_variances("plain: y; far: sqrt((y + 1e7)^2)",
                       {"Fluctuations/Method=direct", "Discretization/Cells=5, 5",
                        "Discretization/Degree=2", "Output times=0.1"});
  for (const std::string prefix : {"variance_", "sgd_variance_"})
    EXPECT_NEAR(results.find(prefix + "far", 0.1)->value /
                    results.find(prefix + "plain", 0.1)->value,
                1, 1e-6);
}

/// Every batch keeps c² - y², so no multiple of it changes a variance from SGD.
TEST(Averages, ALargePartThatCancelsHidesNothing) {
  const Results results = linear_variances("a: y + 3000*(c^2 - y^2)", {"Fluctuations/Sources=sgd"});
  expect_variance(results, "sgd_variance_a", 0.2, 0.49389709);
  expect_variance(results, "sgd_variance_a", 0.5, sgd_variance_of_y);
}

TEST(Averages, MayJumpOrBeNarrow) {
  const Results results =
      linear_variances("step: y > 0.7; oblique: y - 2*c > 0.1; window: abs(y - 0.71) < 0.001; "
                       "on_slope: y + 300*exp(-((y - 0.9)/0.00001)^2)",
                       {"Output times=0.5"});
  expect_variance(results, "variance_step", 0.5, 0.20057626);
  expect_variance(results, "variance_oblique", 0.5, 0.14299045);
  expect_variance(results, "variance_window", 0.5, 7.5336613e-4);
  expect_variance(results, "variance_on_slope", 0.5, 1.0876386);
  expect_variance(results, "sgd_variance_step", 0.5, 0.073691863);
  expect_variance(results, "sgd_variance_window", 0.5, 6.8589844e-7);
}

TEST(Averages, IndependentUnitsInAWindowAreBinomial) {
  const Results results = variances_of(
      "noisy_bumps", free_units("step: c > 0.3; window: abs(c - 1) < 1e-5; rare: c > 4"));
  for (const auto &[name, share] :
       {std::pair("step", free_share_above(0.3)),
        {"window", free_share_above(1 - 1e-5) - free_share_above(1 + 1e-5)},
        {"rare", free_share_above(4)}})
    expect_variance(results, std::format("variance_{}", name), 1, share * (1 - share));
}

TEST(Averages, AVarianceOutOfReachIsNotCalledZero) {
  const Results results = linear_variances("never: y > 60");
  EXPECT_TRUE(results.shortfall);
  EXPECT_GT(results.find("variance_never", 0.5)->error, 0);
}

TEST(Averages, AVarianceLostInRoundOffIsNotVouchedFor) {
  const Results results = linear_variances("a: sqrt((y + 1e15)^2)");
  EXPECT_TRUE(results.shortfall);
  EXPECT_NEAR(results.find("variance_a", 0.5)->value, variance_of_y,
              results.find("variance_a", 0.5)->error);
  EXPECT_FALSE(linear_variances("one: sin(y)^2 + cos(y)^2").shortfall);
}

TEST(Averages, AnInfiniteVarianceIsRefused) {
  EXPECT_THROW(linear_variances("a: y", {"Initial density/Formula=exp(-c^2)/(1 + y^2)^1.4",
                                         "Network/Unit=tanh(y*x)"}),
               InputError);
}

TEST(BatchNoise, KeepsAnOutlierAmongManyRows) {
  constexpr Index n = 200'000;
  const MeanFieldModel model(mean_field_problem("linear_unit"));
  auto rule = std::make_shared<InputRule>(Vector::LinSpaced(n, -1, 1), Vector::Constant(n, 1.0 / n),
                                          Vector::LinSpaced(n, -1, 1));
  rule->targets[12345] = 1000;
  const Modes modes{.unit = model.unit,
                    .rule = rule,
                    .target = Vector::Zero(1),
                    .input_functions = [](const std::vector<Index> &rows) -> Matrix {
                      return Matrix::Ones(rows.size(), 1);
                    }};
  const double exact = (rule->targets.array() - rule->targets.mean()).square().mean();
  EXPECT_NEAR(BatchNoise(modes, 2048).covariance(Vector::Zero(1), Matrix::Ones(1, 1))(0, 0), exact,
              0.1 * exact);
}

struct LastFrame : Observer {
  bool wants_frames() const override { return true; }
  void frame(std::string_view, const Frame &frame) override { last = frame; }

  /// Calls `use(y, c, value, area)` at each node.
  template <class Use>
  void for_each_node(const std::string &name, const Use &use) const {
    const auto &[box, n_points] = std::get<UniformGrid>(last.geometry);
    const auto &values = std::ranges::find(last.fields, name, &Field::name)->components[0];
    const double n = n_points[0] - 1;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto [row, column] = std::div(static_cast<int>(i), static_cast<int>(n_points[0]));
      use(box[0].at(column / n), box[1].at(row / n), values[i],
          box[0].width() * box[1].width() / (n * n));
    }
  }

  Frame last;
};

/// For independent units, omega is rho delta - rho rho at every time. Without their own noise, the
/// field would be a quarter of this.
TEST(OmegaFields, IncludeTheUnitsOwnNoise) {
  LastFrame frames;
  variances_of("noisy_bumps", free_units("weight: c"), frames);
  const double y_variance = 0.8 + (0.36 - 0.8) * std::exp(-1);
  frames.for_each_node("omega_weight", [&](double y, double c, double value, double) {
    const double density = std::exp(-std::pow(y - free_mean / 2, 2) / (2 * y_variance) -
                                    std::pow(c - free_mean, 2) / (2 * free_variance)) /
                           (2 * std::numbers::pi * std::sqrt(y_variance * free_variance));
    ASSERT_NEAR(value, density * (c - free_mean), 2e-3);
  });
}

/// By t = 5, all units with a large weight sit on the ridges near y = -0.5 and 0.5.
TEST(OmegaFields, VanishBesideACollapsedRidgeAndGiveTheVariance) {
  LastFrame frames;
  const Results results = variances_of(
      "sine_bumps_variance",
      {"Output times=5", "Observables/Probes=0.5", "Fluctuations/Tolerance=0.05"}, frames);
  for (const std::string prefix : {"", "sgd_"}) {
    double peak = 0;
    double beside = 0;
    double variance = 0;
    frames.for_each_node(prefix + "omega_cc", [&](double y, double c, double value, double area) {
      peak = std::max(peak, std::abs(value));
      if (c > 1.5 && std::abs(y - 0.5) > 0.25 && std::abs(y - 0.5) < 1)
        beside = std::max(beside, std::abs(value));
      variance += area * value * c * c;
    });
    EXPECT_LT(beside, 0.01 * peak) << prefix;
    EXPECT_NEAR(variance / results.find(prefix + "variance_cc", 5)->value, 1, 0.05) << prefix;
  }
}

} // namespace
} // namespace rhoflow::testing
