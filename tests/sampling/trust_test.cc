#include "solvers/formula/phrases.h"
#include "solvers/io/examples_reader.h"
#include "solvers/particles/random.h"
#include "solvers/sampling/mixing.h"
#include "solvers/sampling/sample.h"
#include "tests/support/sampled.h"

#include <format>
#include <numbers>

namespace rhoflow::testing {
namespace {

using std::numbers::pi;

/// `pattern` for each of n variables, with {0} for its number and {1} for the next one's.
std::string for_all(int n, const std::string &pattern, const std::string &separator = " + ") {
  std::vector<std::string> items;
  for (int k = 0; k < n; ++k) {
    const int next = (k + 1) % n;
    items.push_back(std::vformat(pattern, std::make_format_args(k, next)));
  }
  return joined(items, separator);
}

std::string square_from(int n, double centre) {
  return "(" + for_all(n, std::format("(x{{0}} - {})^2", centre)) + ")";
}

Results run_on(int n, const std::string &potential, const std::string &averages,
               const Assignments &more = {}) {
  return sampled_with({"Domain/Variables=" + for_all(n, "x{0}", ","),
                       "Dynamics/Potential=" + potential, "Observables/Averages=" + averages,
                       "Particles/Count=64", "Particles/Steps=5000"},
                      more);
}

void expect_shortfall(const Results &results, const std::string &cause) {
  EXPECT_TRUE(results.shortfall.value_or("").contains(cause))
      << results.shortfall.value_or("none") << " lacks " << cause;
}

void expect_trusted(const Results &results, double mean, double sharpness) {
  EXPECT_EQ(results.shortfall.value_or(""), "");
  expect_unbiased(results, "m", mean, sharpness);
}

bool has(const Results &results, const std::string &quantity) {
  return std::ranges::contains(results.estimates, quantity, &Estimate::quantity);
}

TEST(Mixing, RanksAndFoldingShowChainsOfDifferentWidths) {
  constexpr std::size_t n_chains = 8;
  std::vector<double> trace(8000);
  RandomStream{}.normal(0, trace);
  Mixing alike;
  alike.add_ranks(trace, n_chains);
  EXPECT_LT(alike.r_hat, 1.005);
  EXPECT_NEAR(alike.bulk_size / trace.size(), 1, 0.2);
  EXPECT_NEAR(alike.tail_size / trace.size(), 1, 0.2);
  EXPECT_FALSE(doubt_about(std::array{alike}));

  for (std::size_t k = 0; k < trace.size(); k += 2)
    trace[k] /= 10;
  Mixing unlike;
  unlike.add_ranks(trace, n_chains);
  EXPECT_GT(unlike.r_hat, 1.3);
  EXPECT_TRUE(doubt_about(std::array{unlike}));
}

TEST(Mixing, OneStuckChainAmongManyShows) {
  constexpr std::size_t n_chains = 256;
  std::vector<double> trace(128 * n_chains);
  RandomStream{}.normal(0, trace);
  for (std::size_t k = 0; k < trace.size(); k += n_chains)
    trace[k] += 6;
  Mixing mixing;
  mixing.add_ranks(trace, n_chains);
  EXPECT_LT(mixing.r_hat, 1.05);
  EXPECT_TRUE(doubt_about(std::array{mixing}));
}

TEST(Mixing, ParetoTailsAreToldByTheirShape) {
  for (const double shape : {0.1, 0.4, 0.8, 1.5}) {
    std::vector<double> trace(30'000);
    RandomStream{}.uniform(0, trace);
    for (double &value : trace)
      value = std::pow(value, -shape);
    EXPECT_EQ(has_heavy_tail(trace, trace.size()), shape > 0.5) << shape;
  }
}

TEST(Trust, ChainsInSeparateWellsFallShortWithAnErrorThatHolds) {
  const Results results = run_on(4, "20*(x0^2 - 1)^2 + x0 + (x1^2 + x2^2 + x3^2)/2", "m: x0");
  expect_shortfall(results, "not mixed");
  expect_unbiased(results, "m", -0.756, 1.5);
}

TEST(Trust, AStartThatIsNotForgottenFallsShort) {
  expect_shortfall(
      run_on(4, square_from(4, 0) + "/2 + x0*x1/2", "m: x0",
             {"Initial density/Point=8,0,0,0", "Particles/Burn in=0", "Particles/Step size=0.3",
              "Particles/Steps=1000", "Particles/Count=512"}),
      "forgotten");
}

TEST(Trust, AMissedModeIsFoundAndWeighedAtAnyDistanceWidthAndWeight) {
  std::array<double, 4> random;
  for (int seed = 0; seed < 8; ++seed) {
    RandomStream{7}.uniform(seed, random);
    const int n = 4 + 12 * random[0];
    const double centre = 10 * std::pow(100, random[1]);
    const double width = std::pow(1e-3, random[2]);
    const double odds = std::pow(100, random[3]) / 30;
    const Results results =
        run_on(n,
               std::format("min({}/2, {}/{} + ({}))", square_from(n, 0), square_from(n, centre),
                           2 * width * width, n * std::log(width) - std::log(odds)),
               "m: x0",
               {seed % 2 == 0 ? "Particles/Count=1" : "Particles/Count=32", "Particles/Steps=2e4"});
    expect_shortfall(results, "missed a region");
    // The error is the shift that the missed mass would make.
    EXPECT_NEAR(last(results, "m").error / (centre * odds / (1 + odds)), 1, 0.3) << seed;
  }
}

TEST(Trust, AThinRidgeIsWeighedWhole) {
  // The ridge has the mass 0.001 * 100 / 2 beside the other mode's.
  const Results results =
      run_on(4, "min(x0^2 + x1^2, ((x0 + x1 - 60)/0.001)^2 + ((x0 - x1)/100)^2)/2 + x2^2 + x3^2",
             "m: x0 + x1");
  expect_shortfall(results, "missed a region");
  EXPECT_NEAR(last(results, "m").error / (60 * 0.05 / 1.05), 1, 0.3);
}

TEST(Trust, EachOfTwoConcentricScalesIsFoundFromTheOther) {
  const std::string square = square_from(12, 0);
  for (const std::string start : {"0", "1"})
    expect_shortfall(run_on(12, std::format("{0}/2 - softplus(12*log(10) - 49.5*{0})", square),
                            "m: " + square, {"Initial density/Point=" + for_all(12, start, ",")}),
                     "the chains have");
}

TEST(Trust, ALatticeThatKeepsItsSignFallsShort) {
  expect_shortfall(run_on(20, for_all(20, "2*(x{0}^2 - 1)^2 + 3*(x{0} - x{1})^2"), "m: x0",
                          {"Initial density/Point=" + for_all(20, "1", ",")}),
                   "the chains have");
}

TEST(Trust, LawsThatMixRaiseNoAlarm) {
  const std::string square = square_from(6, 0);
  EXPECT_FALSE(run_on(6, square, "").shortfall);
  for (const std::string &potential :
       {for_all(6, "(x{0}^2 - 1)^2 + 0.2*x{0}*x{1}"), std::format("2*({} - 2)^2", square),
        std::format("8*log(1 + {}/10)", square),
        std::format("min({}/2, {}/2 + 25)", square, square_from(6, 10))})
    for (const int seed : {1, 2})
      expect_trusted(run_on(6, potential, "m: x0", {std::format("Particles/Seed={}", seed)}), 0,
                     0.03);
}

TEST(Moments, StudentsLawHasThoseBelowItsDegreesOfFreedom) {
  for (const int n : {1, 5})
    for (const double freedom : {1.0, 2.5, 4.0}) {
      const Results results =
          run_on(n, std::format("{}*log(1 + {}/{})", (freedom + n) / 2, square_from(n, 3), freedom),
                 std::format("edge: abs(x0 - 3)^{}; wild: abs(x0 - 3)^{}", freedom, 0.6 * freedom),
                 {"Particles/Steps=500"});
      expect_shortfall(results, "|edge| is infinite");
      EXPECT_FALSE(has(results, "edge") || has(results, "exact_edge"));
      EXPECT_EQ(last(results, "wild").error, infinity);
      EXPECT_EQ(has(results, "wasserstein"), n == 1 && freedom > 1);
      if (n == 1)
        expect_unbiased(results, "exact_wild",
                        std::pow(freedom, 0.3 * freedom) * std::tgamma(0.5 + 0.3 * freedom) *
                            std::tgamma(0.2 * freedom) / (std::sqrt(pi) * std::tgamma(freedom / 2)),
                        1e-8);
    }
}

TEST(Moments, PolesExponentialsAndRidgesDivergeToo) {
  const Assignments brief{"Particles/Steps=500"};
  expect_shortfall(run_on(1, "x0", "m: 1/x0", {"Domain/Lower corner=0"}), "|m| is infinite");
  expect_shortfall(run_on(1, "x0^2", "m: 1/sqrt(abs(x0 - 0.3))", brief), "infinite variance");
  expect_shortfall(run_on(1, "abs(x0)", "m: exp(x0)", brief), "|m| is infinite");
  expect_shortfall(run_on(4, "log(1 + (x0 + x1)^2) + (x0 - x1)^2 + x2^2 + x3^2", "m: x0", brief),
                   "|m| is infinite");
  expect_trusted(run_on(1, "abs(x0)", "m: exp(x0/4)"), 16.0 / 15, 0.01);
}

TEST(ExactLaw, SeesNarrowAndRareAverages) {
  const Results results = run_on(1, "x0^2/2", "m: exp(-((x0 - 0.7)/1e-7)^2); rare: x0 > 10");
  const double bump = 1e-7 * std::exp(-0.245) / std::sqrt(2);
  const double rare = std::erfc(10 / std::sqrt(2)) / 2;
  expect_unbiased(results, "exact_m", bump, 1e-6 * bump);
  expect_unbiased(results, "exact_rare", rare, 1e-9 * rare);
  expect_trusted(results, bump, 1e-4);
  expect_unbiased(results, "rare", rare, 1e-4);
}

TEST(ExactLaw, SeesADeepAndNarrowWellFarAway) {
  const Results results = run_on(1, "min(x0^2/2, ((x0 - 500)/1e-5)^2/2 - 1000)", "m: x0");
  expect_unbiased(results, "exact_m", 500, 1e-3);
  expect_shortfall(results, "missed");
}

TEST(Ula, ItsBiasIsReportedAndInItsError) {
  // Along an eigenvector of curvature k, ula's variance is 1 / (k (1 - k step / 2)).
  const auto variance = [](double k) { return 1 / (k * (1 - k * 0.15)); };
  const Assignments ula{"Particles/Method=ula", "Particles/Step size=0.3"};
  for (const double link : {0.0, 0.5}) {
    const Results results =
        run_on(5, std::format("{}/2 + {}*x0*x1", square_from(5, 0), link), "m: x0^2", ula);
    const double exact = 1 / (1 - link * link);
    expect_trusted(results, exact, 0.3);
    expect_unbiased(results, "ula_bias_m", (variance(1 + link) + variance(1 - link)) / 2 - exact,
                    0.03);
  }
}

TEST(Trust, ARegressionOnBadlyScaledInputsFallsShortUntilTheyAreStandardised) {
  Columns table(3, std::vector<double>(200));
  for (std::size_t k = 0; k < table.size(); ++k)
    RandomStream{}.normal(k, table[k]);
  for (std::size_t i = 0; i < table[0].size(); ++i) {
    table[2][i] += table[0][i] + table[1][i];
    table[0][i] *= 1000;
  }
  const Examples data = examples_from_columns(table);
  SamplingProblem problem;
  problem.samplers = {{SamplingMethod::mala, {}, 4000, 800}};
  Observer silent;
  for (const std::uint64_t n_chains : {1, 8})
    for (const bool standardize : {false, true}) {
      problem.n_chains = n_chains;
      const Results results = sample(problem, Regression{data, data, {}, 1, standardize}, silent);
      EXPECT_EQ(results.shortfall.has_value(), !standardize) << results.shortfall.value_or("");
    }
}

} // namespace
} // namespace rhoflow::testing
