// Ramps, spikes, pulses and windows that lie between the nodes of any first mesh.

#include "tests/fokker_planck/problems.h"

#include "solvers/problem/input_error.h"

#include <format>
#include <numbers>
#include <random>

namespace rhoflow::testing {
namespace {

constexpr double root_pi = 1 / std::numbers::inv_sqrtpi;

/// ∫ from `start` to 1 of exp(f(y)) ∫ from 0 to y of exp(-f), where f steps from -h to h at a.
double exit_time_over_step(double start, double a, double h) {
  return (a * a - start * start) / 2 + a * (1 - a) * std::exp(2 * h) + (1 - a) * (1 - a) / 2;
}

TEST(Features, SteepRampsActAsSteps) {
  std::mt19937 random(1);
  for (const std::string ramp : {"tanh(U)", "erf(U)", "2/(1 + exp(-U))", "U/sqrt(1 + U^2)"}) {
    const double a = std::uniform_real_distribution(0.3, 0.9)(random);
    std::string potential = ramp;
    for (std::size_t at; (at = potential.find('U')) != std::string::npos;)
      potential.replace(at, 1, "((x - a)/1e-8)");
    const Results results =
        solve_with({std::format("Constants=a = {}", a), "Potential=" + potential, "Temperature=1",
                    "Lower corner=0", "Upper corner=1", "Absorbing=x upper", "Point=0.2"});
    ASSERT_EQ(results.shortfall, std::nullopt) << ramp;
    EXPECT_NEAR(results.find("mean_exit_time", infinity)->value, exit_time_over_step(0.2, a, 1),
                2e-6)
        << ramp;
  }
}

TEST(Features, AnObliqueRampSharesOutTheMass) {
  // The ramp cuts a corner of area 0.18 off the square.
  const Results results = solve_with(
      {"Variables=x, y", "Lower corner=0, 0", "Upper corner=1, 1",
       "Force=-5e5/cosh((x + y - 0.6)/1e-6)^2; -5e5/cosh((x + y - 0.6)/1e-6)^2", "Temperature=1",
       "Point=0.5, 0.5", "Tolerance=1e-4", "Averages=corner: x + y < 0.6"});
  ASSERT_EQ(results.shortfall, std::nullopt);
  EXPECT_NEAR(results.find("corner", infinity)->value, 0.18 / (0.18 + 0.82 / std::numbers::e),
              1e-4);
}

TEST(Features, SmallSpotsAreAveraged) {
  const double density = std::exp(-(0.09 + 0.16) / 2) / (2 * std::numbers::pi);
  const Results plane = solve_with(
      {"Variables=x, y", "Potential=(x^2 + y^2)/2", "Temperature=1", "Point=0, 0", "Tolerance=1e-5",
       "Averages=spot: exp(-((x - 0.3)^2 + (y - 0.4)^2)/1e-8)/(pi*1e-8)"});
  const Results disc = solve_with(
      {"Variables=x, y", "Potential=(x^2 + y^2)/2", "Temperature=1", "Point=0, 0", "Tolerance=1e-4",
       "Averages=disc: ((x - 0.3)^2 + (y - 0.4)^2 < 1e-14)/(pi*1e-14)"});
  EXPECT_NEAR(disc.find("disc", infinity)->value, density, 1e-4);
  EXPECT_TRUE(is_right(plane, "spot", infinity, density));
  const Results space =
      solve_with({"Variables=x, y, z", "Lower corner=0, 0, 0", "Upper corner=1, 1, 1",
                  "Temperature=1", "Formula=1", "Output times=1", "Tolerance=1e-2",
                  "Averages=ball: 1e9*((x - 0.31)^2 + (y - 0.43)^2 + (z - 0.57)^2 < 1e-6)"});
  EXPECT_NEAR(space.find("ball", 1)->value, 4 * std::numbers::pi / 3, 0.04);
}

TEST(Features, SpikesThatNoMeshFollowsAreRefused) {
  const auto is_refused = [](std::vector<std::string> keys) {
    keys.insert(keys.end(), {"Temperature=1", "Output times=1"});
    try {
      EXPECT_EQ(survey_fokker_planck(problem_with(keys)).doubt, std::nullopt);
      return false;
    } catch (const InputError &error) {
      return std::string_view(error.what()).contains("too thin");
    }
  };
  EXPECT_TRUE(is_refused({"Potential=x^2 + tanh((x - t)/1e-5)", "Point=0.5"}));
  EXPECT_FALSE(is_refused({"Potential=x^2 + tanh((x - t)/0.2)", "Point=0.5"}));
  EXPECT_FALSE(is_refused({"Force=-tanh((x - t)/1e-5)", "Point=0.5"}));
  EXPECT_TRUE(is_refused({"Variables=x, y", "Point=0, 0", "Potential=tanh((x^2 + y^2 - 1)/1e-5)"}));
  EXPECT_TRUE(is_refused({"Variables=x, y", "Point=0, 0", "Force=1e4*(abs(x - t) < 1e-5); 0"}));
  const std::string radius = "sqrt(x^2 + y^2 + z^2)";
  EXPECT_TRUE(is_refused(
      {"Variables=x, y, z", "Point=0, 0, 0", "Potential=tanh((" + radius + " - 1)/1e-5)"}));
  EXPECT_TRUE(is_refused(
      {"Variables=x, y, z", "Point=0, 0, 0", "Averages=shell: 1 < " + radius + " < 1.00001"}));
  EXPECT_FALSE(
      is_refused({"Variables=x, y, z", "Point=0, 0, 0", "Potential=abs(" + radius + " - 1)"}));
}

TEST(Features, BriefKicksAreFelt) {
  for (const char *temperature : {"Temperature=0.5", "Temperature=0"})
    EXPECT_TRUE(
        is_right(solve_with({"Potential=x^2", "Force=5e4*exp(-((t - 2.03)/1e-5)^2) + (t > 2.9)",
                             temperature, "Point=0", "Output times=3", "Averages=mean: x"}),
                 "mean", 3, 0.5 * root_pi * std::exp(-1.94 + 1e-10) - std::expm1(-0.2) / 2));
}

TEST(NoDiffusion, ThinWindowsAreSeen) {
  // The density at t = 1 is normal, with the variance exp(-2)/2.
  const auto mass_between = [](double a, double b) {
    return (std::erf(std::numbers::e * b) - std::erf(std::numbers::e * a)) / 2;
  };
  const Results results =
      solve_with({"Force=-x", "Temperature=0", "Formula=exp(-x^2)", "Output times=1",
                  "Averages=hit: 1e4*(abs(x - 0.3137) < 1e-5); both: x + 1e4*(0.2 < x < 0.20002); "
                  "spike: exp(-((x - 0.1)/1e-6)^2)/1e-6"});
  EXPECT_TRUE(is_right(results, "hit", 1, 1e4 * mass_between(0.31369, 0.31371)));
  EXPECT_TRUE(is_right(results, "both", 1, 1e4 * mass_between(0.2, 0.20002)));
  EXPECT_TRUE(is_right(results, "spike", 1, std::exp(1 - 0.01 * std::exp(2))));
}

TEST(NoDiffusion, ThinBarriersStopTheFlow) {
  for (const auto &[force, stop] : std::vector<std::pair<std::string, double>>{
           {"1 - 2*(abs(x - 0.7) < 1e-4)", 0.7 - 1e-4},
           {"1 - 2*relu(1 - abs(x - 0.7)/1e-4)", 0.7 - 0.5e-4},
           {"1 - 2*exp(-((x - 0.7)/1e-4)^2)", 0.7 - 1e-4 * std::sqrt(std::numbers::ln2)}})
    EXPECT_TRUE(is_right(solve_with({"Force=" + force, "Temperature=0", "Point=0", "Output times=5",
                                     "Averages=mean: x"}),
                         "mean", 5, stop))
        << force;
}

TEST(NoDiffusion, TheTailOfTheStartCountsByItsEffect) {
  const auto average = [](const std::string &start, const std::string &formula) {
    return solve_with({"Force=-x", "Temperature=0", "Formula=" + start, "Output times=0.1",
                       "Averages=a: " + formula});
  };
  EXPECT_TRUE(is_right(average("(1 + x^2/3)^-2", "x^2"), "a", 0.1, 3 * std::exp(-0.2)));
  EXPECT_TRUE(is_right(average("exp(-x^2/2)", "exp(4*x)"), "a", 0.1, std::exp(8 * std::exp(-0.2))));
}

TEST(Features, AnEventThatHappensOnceIsNoPartOfAPeriod) {
  EXPECT_THROW(solve_with({"Potential=x^2", "Force=sin(t) + (t > 100)", "Period=2*pi",
                           "Temperature=1", "Point=0"}),
               InputError);
}

TEST(NoDiffusion, ASlowZoneOnARingIsEnteredOnTime) {
  const Results results = solve_with({"Lower corner=0", "Upper corner=1", "Periodic=x",
                                      "Force=1 - 0.99*(0.4 < x < 0.41)", "Temperature=0",
                                      "Point=0.5", "Output times=1", "Averages=mean: x"});
  EXPECT_TRUE(is_right(results, "mean", 1, 0.401));
}

TEST(NoDiffusion, WallsAreMetHoweverBriefly) {
  EXPECT_TRUE(
      is_right(solve_with({"Variables=x, y", "Upper corner=0.99999, inf", "Absorbing=x upper",
                           "Force=y; -x", "Temperature=0", "Point=0, 1", "Output times=3"}),
               "mass", 3, 0));
  EXPECT_TRUE(
      is_right(solve_with({"Upper corner=2 - 1.5*(1 < t < 1.01)", "Absorbing=x upper", "Force=0.1",
                           "Temperature=0", "Formula=0 < x < 1", "Output times=3"}),
               "mass", 3, 0.399));
}

TEST(Spectrum, HoldsAnEightfoldRate) {
  // On the torus the rates are j^2 + k^2, and 5 is the 13th to the 20th.
  const Results results =
      solve_with({"Variables=x, y", "Lower corner=0, 0", "Upper corner=2*pi, 2*pi", "Periodic=x, y",
                  "Temperature=1", "Formula=1", "Eigenvalues=20", "Tolerance=1e-4"});
  EXPECT_TRUE(is_right(results, "eigenvalue_20", infinity, 5));
}

TEST(NoDiffusion, RestIsReachedHoweverSlowly) {
  const auto limit = [](const std::string &force) {
    return solve_with({"Force=" + force, "Temperature=0", "Point=1", "Averages=mean: x"});
  };
  EXPECT_TRUE(is_right(limit("-x^5"), "mean", infinity, 0));
  EXPECT_TRUE(is_right(limit("1e-30*(3 - x)"), "mean", infinity, 3));
  EXPECT_TRUE(limit("exp(-x)").shortfall);
  EXPECT_TRUE(limit("-exp(-1/x^2)").shortfall);
  EXPECT_TRUE(is_right(solve_with({"Force=1", "Temperature=0", "Point=0", "Output times=1e-9, 1e6",
                                   "Averages=mean: x"}),
                       "mean", 1e6, 1e6));
}

} // namespace
} // namespace rhoflow::testing
