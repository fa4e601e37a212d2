#include "solvers/numerics/parallel.h"
#include "solvers/particles/network.h"
#include "solvers/particles/networks.h"
#include "tests/support/mean_field.h"

#include <gtest/gtest.h>

namespace rhoflow::testing {
namespace {

TEST(Networks, ApproachTheMeanFieldAsOneOverRootWidth) {
  // output_3 at t = 1, from tests/cases/sine_bumps_early.expected.csv.
  constexpr double limit = 0.291185248378;
  const MeanFieldProblem problem = mean_field_problem("sine_bumps_early");
  const NetworkFormulas formulas(problem);
  const DensitySampler starts(problem.initial_density, problem.domain);
  const Batch batch = BatchSource(problem).spread({}, 32);
  const auto distance = [&](std::size_t width) {
    constexpr std::size_t count = 200;
    double sum = 0;
    for (std::size_t i = 0; i < count; ++i) {
      Network network(formulas, starts.draw({1, i, width}, width), width);
      network.descend(batch, 1, 1e-5);
      sum += std::pow(network.observe(batch)[5] - limit, 2);
    }
    return std::sqrt(sum / count);
  };
  // Each distance is known to 5%, so the exponent is known to 0.02.
  EXPECT_NEAR(std::log(distance(1024) / distance(16)) / std::log(64), -0.5, 0.06);
}

TEST(Networks, DependOnTheSeedButNotOnTheThreads) {
  const auto values = [](const std::string &seed, unsigned n_threads) {
    const MeanFieldProblem problem = mean_field_problem(
        "motorcycle", {"Particles/Count=5", "Particles/Width=50", "Particles/Seed=" + seed});
    set_n_threads(n_threads);
    Observer silent;
    std::vector<double> all;
    for (const Estimate &estimate : train_networks(problem, silent).estimates)
      all.insert(all.end(), {estimate.value, estimate.error});
    return all;
  };
  EXPECT_EQ(values("7", 1), values("7", 2));
  EXPECT_NE(values("7", 1), values("8", 1));
}

TEST(Networks, ErrorsCoverTheBiasOfANarrowWidth) {
  const MeanFieldProblem problem =
      mean_field_problem("sine_bumps_early", {"Particles/Count=4000", "Particles/Width=8"});
  Observer silent;
  const Estimate loss = *train_networks(problem, silent).find("loss", 1);
  const double bias = loss.value - 0.161494898967;
  EXPECT_GT(bias, 0.003);
  EXPECT_LT(bias, 2 * loss.error);
}

} // namespace
} // namespace rhoflow::testing
