#include "solvers/formula/phrases.h"
#include "solvers/numerics/parallel.h"
#include "solvers/particles/random.h"
#include "solvers/sampling/chain_statistics.h"
#include "tests/support/sampled.h"

#include <format>
#include <numbers>
#include <utility>

namespace rhoflow::testing {
namespace {

/// On the double well ||x| - 1| unless the assignments say otherwise.
Results sampled(const Assignments &assignments) {
  return sampled_with({"Domain/Variables=x", "Dynamics/Potential=abs(abs(x) - 1)",
                       "Observables/Averages=second: x^2", "Particles/Steps=1e4"},
                      assignments);
}

const double well_second = (6 - 2 * std::exp(-1)) / (2 - std::exp(-1));

TEST(Sampling, MalaAndMetropolisAreUnbiasedOnTheDoubleWell) {
  for (const std::string step : {"", "1.5"}) {
    const Results results =
        sampled({"Particles/Method=mala, metropolis", "Particles/Step size=" + step});
    for (const std::string suffix : {"_1", "_2"}) {
      expect_unbiased(results, "second" + suffix, well_second, 0.02);
      expect_unbiased(results, "wasserstein" + suffix, 0, 0.006);
      EXPECT_LT(last(results, "r_hat" + suffix).value, 1.01);
    }
    expect_unbiased(results, "exact_second", well_second, 1e-9);
  }
}

TEST(Sampling, TheBiasOfUlaFallsWithItsStep) {
  const Results results = sampled(
      {"Particles/Method=ula", "Particles/Step size=0.8, 0.2, 0.05", "Particles/Steps=1e5"});
  for (const int k : {1, 2})
    EXPECT_GT(last(results, std::format("wasserstein_{}", k)).value,
              2.5 * last(results, std::format("wasserstein_{}", k + 1)).value);
}

TEST(Sampling, WassersteinDistancesAreThoseOfUlaOnAGaussian) {
  // ULA's law is normal with variance 1/(1 - step/2), in every direction.
  const double distance = (std::sqrt(4.0 / 3) - 1) * std::sqrt(2 / std::numbers::pi);
  for (const auto &[variables, potential] :
       {std::pair{"x", "x^2/2"}, {"x, y", "(x^2 + y^2)/2"}, {"x, y, z", "(x^2 + y^2 + z^2)/2"}})
    expect_unbiased(
        sampled({std::format("Domain/Variables={}", variables),
                 std::format("Dynamics/Potential={}", potential), "Particles/Method=ula",
                 "Particles/Step size=0.5", "Particles/Steps=2e4"}),
        "wasserstein", distance, 0.003);
}

TEST(Sampling, WallsPeriodsAndJumpsAreRespected) {
  const Results results =
      sampled({"Domain/Variables=x, a", "Domain/Lower corner=0, 0", "Domain/Upper corner=inf, 2*pi",
               "Domain/Periodic=a", "Dynamics/Potential=x + log(2)*(x > 1) - cos(a)",
               "Particles/Method=mala, metropolis", "Observables/Averages=far: x > 1; c: cos(a)"});
  for (const std::string suffix : {"_1", "_2"}) {
    expect_unbiased(results, "far" + suffix, 1 / (2 * std::numbers::e - 1), 0.003);
    expect_unbiased(results, "c" + suffix, std::cyl_bessel_i(1, 1) / std::cyl_bessel_i(0, 1),
                    0.003);
  }
  expect_unbiased(sampled({"Domain/Lower corner=1", "Domain/Upper corner=2", "Dynamics/Potential=0",
                           "Particles/Method=ula", "Particles/Step size=1"}),
                  "second", 7.0 / 3, 0.001);
}

TEST(Sampling, ManyVariablesInSmallUnits) {
  std::vector<std::string> names, terms;
  for (int k = 0; k < 40; ++k) {
    names.push_back(std::format("x{}", k));
    terms.push_back(std::format("abs(x{})", k));
  }
  const std::string norm = std::format("({})/1e-7", joined(terms, " + "));
  expect_unbiased(sampled({std::format("Domain/Variables={}", joined(names, ",")),
                           "Dynamics/Potential=1e-21*" + norm, "Dynamics/Temperature=1e-21",
                           "Initial density/Formula=exp(-3*" + norm + ")",
                           "Observables/Averages=norm: " + norm}),
                  "norm", 40, 0.2);
}

TEST(Sampling, TunedChainsEscapeFromASteepWall) {
  const Results results = sampled({"Domain/Lower corner=0", "Dynamics/Potential=x - 2*log(x)",
                                   "Observables/Averages=l: log(x)"});
  expect_unbiased(results, "l", 1.5 - std::numbers::egamma, 0.002);
}

TEST(Sampling, OneChainsErrorsAreCalibrated) {
  double sum_of_squares = 0;
  constexpr int n_seeds = 24;
  for (int seed = 0; seed < n_seeds; ++seed) {
    const Estimate mean =
        last(sampled({"Particles/Count=1", "Particles/Step size=0.3", "Particles/Steps=3e4",
                      "Observables/Averages=mean: x", std::format("Particles/Seed={}", seed)}),
             "mean");
    sum_of_squares += std::pow(mean.value / mean.error, 2) / n_seeds;
  }
  EXPECT_GT(sum_of_squares, 0.35);
  EXPECT_LT(sum_of_squares, 2.1);
}

TEST(Sampling, ChainsThatMissAWellFallShort) {
  for (const std::string start : {"", "1"})
    EXPECT_TRUE(sampled({"Dynamics/Temperature=0.02", "Initial density/Point=" + start,
                         "Particles/Steps=", "Particles/Count=2"})
                    .shortfall);
}

TEST(Sampling, ResultsDoNotDependOnTheThreadCount) {
  std::vector<Results> runs;
  for (const unsigned threads : {1, 0}) {
    set_n_threads(threads);
    runs.push_back(
        sampled({"Particles/Count=300", "Particles/Steps=1000", "Particles/Saved samples=900"}));
  }
  EXPECT_EQ(last(runs[0], "second").value, last(runs[1], "second").value);
  EXPECT_EQ(runs[0].tables[0].rows, runs[1].tables[0].rows);
  EXPECT_EQ(runs[0].tables[0].rows.size(), 900U);
}

TEST(Sampling, MistakesNameTheKeyAndTheCause) {
  const std::vector<std::tuple<Assignments, const Key *, std::string>> mistakes{
      {{"Dynamics/Potential=x^4", "Particles/Method=ula", "Particles/Step size=0.7"},
       &keys::step_size,
       "step size 0.7 diverged"},
      {{"Particles/Method=ula"}, &keys::step_size, "needs a step size"},
      {{"Particles/Step size=1, 2, 3", "Particles/Method=ula, mala"},
       &keys::method,
       "each of the 3"},
      {{"Particles/Burn in=1e4"}, &keys::burn_in, "fewer than"},
      {{"Dynamics/Potential=x"}, &keys::potential, "does not decay"},
      {{"Domain/Variables=x, y"}, &keys::potential, "does not depend on y"},
      {{"Dynamics/Potential=x^2 + (x > 0)", "Particles/Method=ula", "Particles/Step size=0.1"},
       &keys::potential,
       "jumps"},
      {{"Dynamics/Potential=x^2 - log(x)"}, &keys::potential, "undefined at x"},
      {{"Domain/Lower corner=0", "Initial density/Point=-1"}, &keys::initial_point, "outside"}};
  for (const auto &[assignments, key, cause] : mistakes)
    try {
      sampled(assignments);
      ADD_FAILURE() << cause;
    } catch (const InputError &error) {
      EXPECT_EQ(error.key, key) << error.what();
      EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
    }
}

TEST(ChainStatistics, EffectiveSampleSizeIsRightOnAutoregressiveChains) {
  for (const double memory : {0.0, 0.9, 0.99})
    for (const std::size_t n_chains : {1, 4, 500}) {
      const std::size_t n_steps = 1'000'000 / n_chains;
      std::vector<double> values(n_steps * n_chains);
      RandomStream{}.normal(0, values);
      for (std::size_t k = n_chains; k < values.size(); ++k)
        values[k] = memory * values[k - n_chains] + std::sqrt(1 - memory * memory) * values[k];
      for (double &value : values)
        value += 1e9;
      ChainSums sums(n_chains, n_chains, n_steps);
      sums.add(values);
      const ChainSummary summary(std::array{&std::as_const(sums)});
      EXPECT_NEAR(summary.effective_sample_size() / (1e6 * (1 - memory) / (1 + memory)), 1, 0.25)
          << memory << ", " << n_chains;
    }
}

} // namespace
} // namespace rhoflow::testing
