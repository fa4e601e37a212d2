#include "solvers/problem/input_error.h"
#include "tests/fokker_planck/problems.h"

#include <format>
#include <numbers>
#include <random>

namespace rhoflow::testing {
namespace {

using std::numbers::pi;

double normal_tail(double x) {
  return std::erfc(x / std::numbers::sqrt2) / 2;
}

/// Of dX = -X dt + √2 dB, from 0.
double trap_spread(double time) {
  return std::sqrt(-std::expm1(-2 * time));
}

Results solve_in_trap(std::vector<std::string> keys) {
  keys.insert(keys.end(), {"Potential=x^2/2", "Temperature=1", "Point=0", "Output times=2, inf"});
  return solve_with(keys);
}

/// The refusal, or else the shortfall.
std::string complaint_about(const std::vector<std::string> &keys) {
  try {
    return solve_with(keys).shortfall.value_or("");
  } catch (const InputError &error) {
    return error.what();
  }
}

TEST(HeavyTails, GiveTheMomentsOfRandomParetoLaws) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 6; ++trial) {
    const int moment = 1 + trial % 2;
    const double power = moment + std::uniform_real_distribution(0.3, 2.0)(random);
    const double wall = std::pow(10, std::uniform_real_distribution(-3.0, 3.0)(random));
    const Results results =
        solve_with({std::format("Lower corner={}", wall), std::format("Force={}*x", 1 - power),
                    "Diffusion=x^2", std::format("Point={}", 2 * wall),
                    std::format("Averages=m: (x/{})^{}", wall, moment)});
    EXPECT_TRUE(is_right(results, "m", infinity, power / (power - moment))) << power;
  }
}

TEST(HeavyTails, KeepTheKinksOfTheBulk) {
  const Results results = solve_with({"Potential=3.5*log(1 + abs(x - 0.3))", "Temperature=1",
                                      "Point=0", "Averages=xx: (x - 0.3)^2; right: x > 0.7"});
  EXPECT_TRUE(is_right(results, "xx", infinity, 8.0 / 3));
  EXPECT_TRUE(is_right(results, "right", infinity, std::pow(1.4, -2.5) / 2));
}

TEST(HeavyTails, GiveLognormalMoments) {
  const Results results = solve_with({"Lower corner=0", "Force=0.05*x", "Diffusion=0.08*x^2",
                                      "Point=100", "Output times=1, 5", "Averages=m: x; xx: x^2"});
  for (const double time : {1.0, 5.0}) {
    EXPECT_TRUE(is_right(results, "m", time, 100 * std::exp(0.05 * time)));
    EXPECT_TRUE(is_right(results, "xx", time, 1e4 * std::exp(0.26 * time)));
  }
}

TEST(HeavyTails, OfTheStartCountWhetherOrNotTheFlowDrawsThemIn) {
  for (const double rate : {0.0, 1.0}) {
    const Results results = solve_with({std::format("Potential={}*x^2/2", rate), "Temperature=1",
                                        "Formula=(1 + x^2)^-2", "Output times=1",
                                        "Averages=xx: x^2", "Tolerance=1e-5"});
    EXPECT_TRUE(is_right(results, "xx", 1, rate > 0 ? 1 : 3)) << rate;
  }
}

TEST(HeavyTails, GiveTheExitTimeOfABesselProcess) {
  EXPECT_TRUE(is_right(solve_with({"Lower corner=1", "Absorbing=x lower", "Force=-1.5/x",
                                   "Temperature=1", "Point=2"}),
                       "mean_exit_time", infinity, 3));
}

TEST(HeavyTails, AreCalledInfiniteIfTheyAre) {
  const std::vector<std::vector<std::string>> problems{
      {"Potential=log(1 + x^2)", "Temperature=1", "Point=0", "Averages=a: abs(x)"},
      {"Lower corner=1", "Force=-0.5*x", "Diffusion=x^2", "Point=2", "Averages=a: x^2"},
      {"Potential=x^2/2", "Temperature=1", "Point=0", "Averages=a: exp(x^2)"},
      {"Potential=6*log(1 + x^2)", "Temperature=1", "Point=0", "Averages=a: exp(0.1*x)"},
      {"Potential=x^2", "Temperature=1", "Formula=1/(1 + x^2)", "Output times=1",
       "Averages=a: x^2"},
      {"Lower corner=1", "Absorbing=x lower", "Force=-1/x", "Temperature=1", "Point=2"}};
  for (const auto &keys : problems)
    EXPECT_TRUE(complaint_about(keys).contains("infinite")) << keys[0] << ", " << keys.back();
}

TEST(FarAverages, AreRightWhereThereIsNearlyNoMass) {
  const Results results = solve_in_trap({"Averages=step: 1e8*(x > 5.5); growth: exp(-4*x)"});
  const Results farther = solve_in_trap({"Averages=step: 1e15*(x > 8)"});
  for (const double time : {2.0, infinity}) {
    const double spread = trap_spread(time);
    EXPECT_TRUE(is_right(results, "step", time, 1e8 * normal_tail(5.5 / spread)));
    EXPECT_TRUE(is_right(results, "growth", time, std::exp(8 * spread * spread)));
    EXPECT_TRUE(is_right(farther, "step", time, 1e15 * normal_tail(8 / spread)));
  }
}

TEST(FarAverages, FollowFreeDiffusion) {
  const Results results =
      solve_with({"Temperature=0.5", "Point=0", "Output times=0.5, 2", "Averages=a: exp(3*x)"});
  for (const double time : {0.5, 2.0})
    EXPECT_TRUE(is_right(results, "a", time, std::exp(4.5 * time)));
}

TEST(FarAverages, ChangeNoOtherResult) {
  const Results plain = solve_in_trap({"Averages=xx: x^2", "Probes=0.3"});
  for (const std::string added : {"1e8*(x > 5.5)", "exp(4*x)", "1000*exp(-(x - 0.4)^2/1e-4)"}) {
    const Results results = solve_in_trap({"Averages=xx: x^2; added: " + added, "Probes=0.3"});
    for (const Estimate &estimate : plain.estimates) {
      const Estimate &other = *results.find(estimate.quantity, estimate.time);
      EXPECT_LE(std::abs(other.value - estimate.value), other.error + estimate.error)
          << added << ": " << estimate.quantity;
      EXPECT_TRUE(other.meets_tolerance()) << added << ": " << estimate.quantity;
    }
  }
}

TEST(FarAverages, AreFoundBeyondAPole) {
  const Results results = solve_with(
      {"Potential=x^2/2", "Temperature=1", "Point=0", "Averages=a: log(abs(x)) + 1e12*(x > 7.5)"});
  EXPECT_TRUE(is_right(results, "a", infinity,
                       1e12 * normal_tail(7.5) - (std::numbers::egamma + std::numbers::ln2) / 2));
}

TEST(FarAverages, TakeNoScaleFromAPoleOnAWall) {
  const Results results = solve_with(
      {"Lower corner=0", "Diffusion=x^2/8", "Point=1", "Output times=2", "Averages=a: 1/x^2"});
  const Estimate &found = *results.find("a", 2);
  EXPECT_LE(std::abs(found.value - std::exp(1.5)), found.error);
  EXPECT_TRUE(!found.meets_tolerance() || found.error < 1e-5);
}

TEST(RareEvents, GetDigitsOfTheirOwn) {
  const Results results = solve_in_trap({"Averages=far: x > 7", "Probes=-8"});
  for (const double time : {2.0, infinity}) {
    const double spread = trap_spread(time);
    const double density = std::exp(-32 / (spread * spread)) / (spread * std::sqrt(2 * pi));
    for (const auto &[name, exact] :
         {std::pair("far", normal_tail(7 / spread)), {"density_1", density}}) {
      EXPECT_TRUE(is_right(results, name, time, exact));
      EXPECT_LT(results.find(name, time)->error, 1e-4 * exact) << name << " at " << time;
    }
  }
}

TEST(FarWells, CountHoweverNarrowOrLight) {
  const auto solve_for = [](const std::string &potential, const std::string &average) {
    return solve_with(
        {"Potential=" + potential, "Temperature=1", "Point=0", "Averages=a: " + average});
  };
  const double weight = 0.01 * std::exp(3);
  EXPECT_TRUE(is_right(solve_for("min(x^2/2, (x - 3000)^2/2e-4 - 3)", "x"), "a", infinity,
                       3000 * weight / (1 + weight)));
  EXPECT_TRUE(is_right(solve_for("x^2*(x - 1000)^2/1e4", "x"), "a", infinity, 500));
  EXPECT_TRUE(is_right(solve_for("min(x^2/2, (x - 1e6)^2/2 + 30)", "x^2"), "a", infinity,
                       1 + 1e12 * std::exp(-30)));
  EXPECT_THROW(solve_for("x^2 - 1e-6*x^3", "x"), InputError);
}

TEST(Overflow, IsHarmlessFarFromTheMass) {
  // By parts, the mean of x f'(x) is the temperature.
  EXPECT_TRUE(
      is_right(solve_with({"Potential=exp(x^2)", "Temperature=1", "Point=0", "Lower corner=-100",
                           "Upper corner=100", "Eigenvalues=1", "Averages=a: 2*x^2*exp(x^2)"}),
               "a", infinity, 1));
  EXPECT_TRUE(is_right(
      solve_with({"Potential=x^2/2", "Temperature=1", "Point=0", "Averages=a: exp(0.4*x^2)"}), "a",
      infinity, std::sqrt(5.0)));
}

TEST(SingularPoints, GetErrorsThatHold) {
  for (const std::string tolerance : {"Tolerance=1e-3", "Tolerance=1e-6"}) {
    const Results results = solve_with({"Potential=sqrt(abs(x))", "Temperature=1", "Point=1",
                                        "Averages=xx: x^2", "Probes=0", tolerance});
    EXPECT_TRUE(is_right(results, "xx", infinity, 120));
    EXPECT_TRUE(is_right(results, "density_1", infinity, 0.25));
  }
}

TEST(SingularPoints, AtTheEndsOfAWindowGetErrorsThatHold) {
  // From the centre of the unit disc, through an arc of half-angle a: 1/4 - log(sin(a/2)).
  const double exact = 0.25 - std::log(std::sin(pi / 4));
  for (const std::string tolerance : {"Tolerance=1e-2", "Tolerance=1e-3"})
    EXPECT_TRUE(is_right(solve_with({"Variables=x, y",
                                     "Mesh file=" + source_path("meshes/samples/disc.msh").string(),
                                     "Absorbing=north", "Temperature=1", "Point=0, 0", tolerance}),
                         "mean_exit_time", infinity, exact));
}

} // namespace
} // namespace rhoflow::testing
