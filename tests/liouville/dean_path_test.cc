#include "solvers/liouville/solve.h"
#include "solvers/particles/training_rule.h"
#include "tests/support/mean_field.h"

#include <gtest/gtest.h>

#include <format>
#include <random>
#include <utility>

namespace rhoflow::testing {
namespace {

MeanFieldProblem path_problem(std::vector<std::string> assignments) {
  assignments.insert(assignments.begin(),
                     {"Network/Replicas=1", "Fluctuations/Sources=none", "Tolerance=1e-3"});
  return mean_field_problem("sgd_bumps", assignments);
}

Results path_results(const std::vector<std::string> &assignments) {
  const MeanFieldModel model(path_problem(assignments));
  Observer silent;
  return solve_liouville(Survey(model), silent);
}

void expect_same_path(const Results &found, const Results &reference) {
  EXPECT_FALSE(found.shortfall);
  for (const Estimate &exact : reference.estimates) {
    const auto same = std::ranges::find_if(found.estimates, [&](const Estimate &one) {
      return one.quantity == exact.quantity && std::abs(one.time - exact.time) < 1e-9;
    });
    ASSERT_NE(same, found.estimates.end());
    EXPECT_NEAR(same->value, exact.value, same->error + exact.error)
        << exact.quantity << " at " << exact.time;
  }
}

TEST(DeanPath, DoesNotDependOnTheOutputTimesOrTheTimeStep) {
  std::mt19937 random(14);
  std::uniform_real_distribution<double> share(0, 1);
  for (const std::string rate : {"0.1", "0.37", "2"}) {
    SCOPED_TRACE(rate);
    const auto solved = [&](const std::string &times, const std::string &step) {
      return path_results({"Network/Batch size=2", "Network/Learning rate=" + rate,
                           "Output times=" + times, "Discretization/Time step=" + step});
    };
    const Results reference = solved("0.55, 1", "");
    expect_same_path(solved(std::format("{}, {}, 0.55, {}, 1, {}", 0.01 * share(random),
                                        0.01 + 0.5 * share(random), 0.6 + 0.4 * share(random),
                                        1 + share(random)),
                            ""),
                     reference);
    expect_same_path(solved("0:0.05:1", ""), reference);
    expect_same_path(solved("0.55, 1", "0.013"), reference);
  }
}

TEST(DeanPath, MergedStepsStayWithinTheError) {
  const auto solved = [](const std::string &step) {
    return path_results({"Network/Batch size=1", "Network/Learning rate=2e-4",
                         "Output times=0.003, 1", "Discretization/Time step=" + step});
  };
  const Results merged = solved("");
  EXPECT_GT(merged.resolution.time_step, 3e-4);
  expect_same_path(merged, solved("2e-4"));
}

TEST(DeanPath, TheNoiseInsideAStepIsBrownian) {
  const MeanFieldProblem problem = path_problem({});
  const NoisePath path = SharedNoise(problem).path(5);
  const auto moment = [&](const std::vector<double> &weights) {
    return as_vector(weights).dot(as_vector(path.examples.inputs[0]));
  };
  constexpr std::uint64_t count = 1000;
  double square = 0;
  for (std::uint64_t k = 0; k < count; ++k) {
    const NoiseInterval step{0, k, 0.1};
    ASSERT_NEAR(moment(path.weights_until(step, step.span().at(0.75))),
                moment(path.weights(step.half(0))) + moment(path.weights(step.half(1).half(0))),
                1e-13);
    square += std::pow(moment(path.weights_until(step, step.span().at(0.3))), 2) / count;
  }
  // Theta times the time, times the variance 1/3 of an input.
  EXPECT_NEAR(square / (0.1 / 8 * 0.03 / 3), 1, 4 * std::sqrt(2.0 / count));
}

TEST(DeanPath, ANetworkIsNotDisturbedByObservations) {
  const auto trained = [](const std::string &times) {
    const MeanFieldProblem problem =
        path_problem({"Network/Batch size=1", "Output times=" + times});
    const NetworkSource source(problem);
    const NetworkGroup group{1, 1, 64, 32, 1e-7};
    Network network = source.untrained(group, 0);
    TrainingRule rule(source, group, 0, 0);
    for (double now = 0; const double end : problem.output_times)
      EXPECT_TRUE(rule.train(network, {std::exchange(now, end), end}));
    return Vector(as_vector(network.observe(rule.examples)));
  };
  EXPECT_LT((trained("0.97") - trained("0.01, 0.33, 0.55, 0.68, 0.96, 0.97")).norm(), 1e-5);
}

/// Early on, the spread of y is that of the noise alone: sqrt(theta t Var(r x)) times the mean of
/// c.
TEST(DeanPath, TheSpreadIsRightInsideTheFirstStepAndWithAnOffset) {
  const MeanFieldModel model(mean_field_problem(
      "linear_unit", {"Network/Learning rate=0.1", "Network/Batch size=4", "Network/Replicas=200",
                      "Tolerance=1e-3", "Output times=0.001", "Fluctuations/Sources=none",
                      "Observables/Averages=plain: y; far: y + 1e17"}));
  Observer silent;
  const Results results = solve_liouville(Survey(model), silent);
  const Eigen::ArrayXd x = Eigen::ArrayXd::LinSpaced(1000, -0.9985, 1.9985);
  const Eigen::ArrayXd pull = ((0.4 * 0.3 - 1.5) * x - x * x) * x;
  const double exact = 0.3 * std::sqrt(0.025 * 0.001 * (pull - pull.mean()).square().mean());
  for (const std::string name : {"plain", "far"}) {
    const Estimate &spread = *results.find("replica_spread_" + name, 0.001);
    EXPECT_NEAR(spread.value, exact, spread.error) << name;
    EXPECT_LT(spread.error, 0.25 * exact) << name;
  }
}

} // namespace
} // namespace rhoflow::testing
