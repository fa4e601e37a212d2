#include "solvers/covariance/solve.h"
#include "solvers/liouville/solve.h"
#include "solvers/particles/networks.h"
#include "solvers/particles/training_rule.h"
#include "solvers/problem/input_error.h"
#include "tests/support/mean_field.h"

#include <gtest/gtest.h>

#include <format>

namespace rhoflow::testing {
namespace {

Results dean_results(const MeanFieldProblem &problem) {
  const MeanFieldModel model(problem);
  const Survey survey(model);
  Observer silent;
  Results results = solve_liouville(survey, silent);
  if (problem.fluctuations.are_wanted())
    solve_covariance(survey, results, silent);
  return results;
}

MeanFieldProblem one_path(std::vector<std::string> assignments) {
  assignments.insert(assignments.begin(),
                     {"Network/Replicas=1", "Fluctuations/Sources=none", "Output times=1"});
  return mean_field_problem("sgd_bumps", assignments);
}

TEST(Dean, AnIncrementIsTheSumOfItsHalvesAndHasTheVarianceOfABatch) {
  const MeanFieldProblem problem = one_path({});
  const NoisePath path = SharedNoise(problem).path(3);
  const auto first_moment = [&](const NoiseInterval &interval) {
    return as_vector(path.weights(interval)).dot(as_vector(path.examples.inputs[0]));
  };
  constexpr std::uint64_t count = 2000;
  double square = 0;
  for (std::uint64_t k = 0; k < count; ++k) {
    const double whole = first_moment({0, k, 0.1});
    ASSERT_NEAR(whole, first_moment({-1, 2 * k, 0.05}) + first_moment({-1, 2 * k + 1, 0.05}),
                1e-14);
    square += whole * whole / count;
  }
  // The learning rate times the mean of 8 inputs, each of variance 1/3.
  EXPECT_NEAR(square / (0.01 / 8 / 3), 1, 4 * std::sqrt(2.0 / count));
}

TEST(Dean, HugeBatchesGiveGradientDescent) {
  MeanFieldProblem problem = one_path({"Network/Batch size=1e14", "Tolerance=1e-5"});
  const Results noisy = dean_results(problem);
  problem.batches.reset();
  for (const Estimate &exact : dean_results(problem).estimates)
    EXPECT_NEAR(noisy.find(exact.quantity, 1)->value, exact.value, 2e-5) << exact.quantity;
}

TEST(Dean, TheErrorHoldsForTheGivenIncrements) {
  const Results loose = dean_results(one_path({"Output times=0.33, 1"}));
  for (const Estimate &exact :
       dean_results(one_path({"Output times=0.33, 1", "Tolerance=5e-6"})).estimates) {
    const Estimate &found = *loose.find(exact.quantity, exact.time);
    EXPECT_TRUE(found.meets_tolerance());
    EXPECT_NEAR(found.value, exact.value, 2 * found.error + exact.error) << exact.quantity;
  }
}

/// For h = c y x, any flow keeps c² - y², and so would Stratonovich's rule. By Ito's, it decays at
/// the rate theta Var(r x).
TEST(Dean, TheNoiseIsReadInItosSense) {
  const Results results = dean_results(mean_field_problem(
      "linear_unit", {"Network/Learning rate=0.01", "Network/Batch size=1", "Tolerance=1e-5",
                      "Discretization/Time step=0.0025", "Output times=0:0.05:2",
                      "Observables/Averages=gap: c^2 - y^2", "Fluctuations/Sources=none"}));
  double decay = 0;
  for (const Estimate &slope : results.estimates)
    if (slope.quantity == "output_1") {
      const Eigen::ArrayXd x = Eigen::ArrayXd::LinSpaced(1000, -0.9985, 1.9985);
      const Eigen::ArrayXd pull = ((slope.value - 1.5) * x - x * x) * x;
      const bool is_end = slope.time == 0 || slope.time > 1.99;
      decay += 0.01 * (is_end ? 0.025 : 0.05) * (pull - pull.mean()).square().mean();
    }
  const double last = results.estimates.back().time;
  EXPECT_NEAR(std::log(results.find("gap", 0)->value / results.find("gap", last)->value) / decay, 1,
              0.3);
}

TEST(Dean, NetworksOnTheSamePathDifferByTheRootOfTheirWidth) {
  const MeanFieldProblem problem = one_path({"Network/Batch size=1"});
  const Results results = dean_results(problem);
  const NetworkSource source(problem);
  const auto names = problem.quantities();
  const auto distance = [&](std::size_t width, std::uint64_t path) {
    const NetworkGroup group{width, 40, width, 32};
    double square = 0;
    for (std::size_t index = 0; index < group.count; ++index) {
      Network network = source.untrained(group, index);
      TrainingRule rule(source, group, index, path);
      EXPECT_TRUE(rule.train(network, {0, 1}));
      const auto values = network.observe(rule.examples);
      for (std::size_t k = 3; k < names.size(); ++k)
        square += std::pow(values[k] - results.find(names[k], 1)->value, 2) / group.count;
    }
    return std::sqrt(square);
  };
  const double wide = distance(4096, 0);
  const double order = std::log(distance(16, 0) / wide) / std::log(4096 / 16);
  RecordProperty("order", std::format("{:.3f}", order));
  EXPECT_NEAR(order, 0.5, 0.06);
  EXPECT_GT(distance(1024, 1), 4 * wide);
}

TEST(Dean, TheSpreadOfThePathsIsThetaTimesTheSgdVariance) {
  const MeanFieldProblem problem =
      mean_field_problem("sgd_bumps", {"Network/Replicas=600", "Output times=1"});
  const Results results = dean_results(problem);
  for (const std::string name : {"cc", "1", "2", "3"}) {
    const Estimate &spread =
        *results.find("replica_spread_" + (name == "cc" ? name : "output_" + name), 1);
    const double predicted =
        problem.batches->theta() * results.find("sgd_variance_" + name, 1)->value;
    RecordProperty("ratio_" + name, std::format("{:.3f}", spread.value * spread.value / predicted));
    EXPECT_NEAR(spread.value, std::sqrt(predicted), spread.error) << name;
    EXPECT_LT(spread.error, 0.12 * spread.value);
  }
}

TEST(Dean, BothKindsOfNetworksAgreeWithThePathAndTheReplicas) {
  for (const std::string training : {"sde", "sgd"}) {
    const MeanFieldProblem problem =
        one_path({"Network/Replicas=64", "Particles/Training=" + training, "Particles/Count=48",
                  "Particles/Width=256"});
    const Results solved = dean_results(problem);
    Observer silent;
    const Results trained = train_networks(problem, silent);
    ASSERT_EQ(trained.estimates.size(), solved.estimates.size());
    for (const Estimate &found : trained.estimates) {
      const Estimate &exact = *solved.find(found.quantity, 1);
      EXPECT_NEAR(found.value, exact.value, 4 * found.error + exact.error) << found.quantity;
      EXPECT_LT(found.error, 0.05) << found.quantity;
    }
  }
}

TEST(Dean, IncompleteOrUnsuitableInputIsRefused) {
  EXPECT_THROW(mean_field_problem("sine_bumps", {"Network/Learning rate=0.1"}), InputError);
  EXPECT_THROW(mean_field_problem("sine_bumps", {"Network/Replicas=4"}), InputError);
  EXPECT_THROW(one_path({"Network/Batch size=0"}), InputError);
  EXPECT_THROW(one_path({"Discretization/Scheme=dg"}), InputError);
  EXPECT_THROW(one_path({"Network/Temperature=0.1"}), InputError);
}

} // namespace
} // namespace rhoflow::testing
