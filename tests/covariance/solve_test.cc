#include "solvers/numerics/parallel.h"
#include "solvers/studies/study.h"
#include "tests/support/files.h"
#include "tests/support/reference_case.h"

#include <gtest/gtest.h>

namespace rhoflow::testing {
namespace {

using Assignments = std::vector<std::string>;

std::unique_ptr<Study> study_of(const std::string &name, const Assignments &assignments) {
  set_n_threads(0);
  ParameterFile file(source_path("parameters/" + name + ".prm"));
  for (const std::string &assignment : assignments)
    file.override_with(assignment);
  return read_study(file);
}

Results solve(const std::string &name, const Assignments &assignments) {
  Observer silent;
  return study_of(name, assignments)->solve(silent);
}

class ReferenceCase : public ::testing::TestWithParam<const char *> {};

TEST_P(ReferenceCase, IsMetWithHonestErrors) {
  EXPECT_EQ(reference_case_faults(GetParam()), Assignments());
}

INSTANTIATE_TEST_SUITE_P(Fluctuations, ReferenceCase,
                         ::testing::Values("linear_unit", "linear_unit_poisson",
                                           "sine_bumps_variance", "tanh_3d_variance",
                                           "noisy_bumps"));

TEST(Variance, OfTheMassIsZeroAtFixedWidthAndOneAtPoissonWidth) {
  for (const std::string law : {"fixed", "poisson"}) {
    const Results results =
        solve("sine_bumps_variance",
              {"Output times=2", "Observables/Averages=one: 1", "Fluctuations/Width law=" + law});
    EXPECT_FALSE(results.shortfall);
    EXPECT_NEAR(results.find("variance_one", 2)->value, law == "fixed" ? 0 : 1, 1e-12);
    EXPECT_NEAR(results.find("sgd_variance_one", 2)->value, 0, 1e-12);
  }
}

/// The paper's self-healing: where the network fits exactly, it forgets its start.
TEST(Variance, DecaysAtDataPointsButNotBetweenThem) {
  const Scratch scratch;
  const Results results = solve(
      "motorcycle", {"Network/Data file=" +
                         scratch.write("three.csv", "x,accel\n-1,0.3\n0,-0.2\n1,0.2\n").string(),
                     "Network/Standardize=false", "Observables/Probes=-1; 0; 1; 0.5",
                     "Output times=0, 100", "Fluctuations/Sources=initialization"});
  const auto left = [&](const char *name) {
    return results.find(name, 100)->value / results.find(name, 0)->value;
  };
  for (const char *name : {"variance_1", "variance_2", "variance_3"})
    EXPECT_LT(std::abs(left(name)), 1e-4) << name;
  EXPECT_GT(left("variance_4"), 0.05);
}

/// A unit that is nearly zero exerts no force, so c is an Ornstein-Uhlenbeck process.
TEST(Variance, IncludesTheUnitsOwnNoise) {
  const Results results =
      solve("noisy_bumps", {"Network/Unit=1e-6*exp(-(x - y)^2)", "Network/Weight decay=0.5",
                            "Network/Temperature=0.4", "Output times=1", "Tolerance=1e-4",
                            "Observables/Averages=weight: c", "Observables/Probes=",
                            "Fluctuations/Sources=initialization", "Fluctuations/Tolerance=1e-3"});
  EXPECT_FALSE(results.shortfall);
  EXPECT_NEAR(results.find("weight", 1)->value, 0.2 * std::exp(-0.5), 1e-4);
  EXPECT_NEAR(results.find("variance_weight", 1)->value, 0.8 + (0.49 - 0.8) * std::exp(-1), 7e-4);
}

TEST(NoisyTraining, LowersTheFreeEnergyDownToTheGibbsState) {
  const Results results =
      solve("noisy_bumps", {"Network/Weight decay=0.3", "Network/Temperature=0.1",
                            "Output times=0:1:8, 60, inf", "Tolerance=1e-4"});
  EXPECT_FALSE(results.shortfall);
  for (int time = 1; time <= 8; ++time)
    EXPECT_LT(results.find("free_energy", time)->value,
              results.find("free_energy", time - 1)->value);
  for (const char *name : {"mass", "free_energy", "cc", "output_1"})
    EXPECT_NEAR(results.find(name, 60)->value, results.find(name, infinity)->value, 1e-4) << name;
}

TEST(NoisyTraining, ApproachesTheNoiselessResultInProportionToTheTemperature) {
  const auto output = [](const std::string &temperature, const std::string &scheme) {
    return solve("noisy_bumps", {"Network/Temperature=" + temperature, "Output times=1",
                                 "Discretization/Scheme=" + scheme})
        .find("output_3", 1)
        ->value;
  };
  const double noiseless = output("0", "characteristics");
  EXPECT_NEAR(output("0", "dg"), noiseless, 2e-6);
  EXPECT_NEAR((output("0.004", "auto") - noiseless) / (output("0.001", "auto") - noiseless), 4,
              0.1);
}

} // namespace
} // namespace rhoflow::testing
