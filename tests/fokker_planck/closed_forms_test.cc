#include "solvers/problem/input_error.h"
#include "tests/fokker_planck/problems.h"

#include <format>
#include <numbers>
#include <random>

namespace rhoflow::testing {
namespace {

using std::numbers::pi;

const std::string double_well = "Potential=abs(abs(x) - 1)";

double double_well_gap(double temperature) {
  double q = 1;
  for (int iteration = 0; iteration < 2000; ++iteration)
    q = 1 - std::exp(-q / temperature);
  return std::exp(-q / temperature) * (1 + q) / (4 * temperature);
}

TEST(DoubleWell, HasItsPartitionFunctionAndGapAtAnyTemperature) {
  for (const double sigma : {0.9, 0.25, 0.04}) {
    const Results results = solve_with({double_well, std::format("Temperature={}", sigma),
                                        "Point=1", "Eigenvalues=1", "Tolerance=1e-8"});
    EXPECT_TRUE(is_right(results, "free_energy", infinity,
                         -sigma * std::log(2 * sigma * (2 - std::exp(-1 / sigma)))));
    EXPECT_TRUE(is_right(results, "eigenvalue_1", infinity, double_well_gap(sigma))) << sigma;
  }
}

TEST(DoubleWell, ReportsTheEdgeOfItsContinuousSpectrum) {
  EXPECT_TRUE(is_right(solve_with({double_well, "Temperature=1", "Point=1", "Eigenvalues=1"}),
                       "eigenvalue_1", infinity, 0.25));
}

TEST(DoubleWell, HasItsMeanExitTimeEvenIfThatIsHuge) {
  for (const double sigma : {1.0, 0.04}) {
    const Results results =
        solve_with({double_well, std::format("Temperature={}", sigma), "Point=-1", "Upper corner=0",
                    "Absorbing=x upper", "Tolerance=1e-8"});
    EXPECT_TRUE(
        is_right(results, "mean_exit_time", infinity, 2 * sigma * std::expm1(1 / sigma) - 1));
  }
}

TEST(DoubleWell, IsSolvedAsWellInMetresAndJoules) {
  const Results results = solve_with({"Potential=4e-21*abs(abs(x/1e-7) - 1)", "Temperature=1e-21",
                                      "Formula=exp(-(x/1e-7)^2)", "Output times=1e7, inf",
                                      "Eigenvalues=1", "Probes=1e-7"});
  EXPECT_TRUE(is_right(results, "eigenvalue_1", infinity, 4e-7 * double_well_gap(0.25)));
  EXPECT_TRUE(is_right(results, "density_1", infinity, 2e7 / (2 - std::exp(-4))));
}

TEST(Diffusion, SpreadsANarrowStartInAWideBoxAtAnyTime) {
  const Results results =
      solve_with({"Lower corner=-1e6", "Upper corner=1e6", "Temperature=1",
                  "Formula=exp(-(x - 137)^2/2e-8)", "Output times=1e-3, 1, 1e9",
                  "Averages=spread: (x - 137)^2", "Probes=137", "Tolerance=1e-8"});
  for (const double time : {1e-3, 1.0, 1e9}) {
    EXPECT_TRUE(is_right(results, "spread", time, 1e-8 + 2 * time));
    EXPECT_TRUE(is_right(results, "density_1", time, 1 / std::sqrt(2 * pi * (1e-8 + 2 * time))));
  }
}

TEST(Diffusion, ResolvesABoundaryLayer) {
  const Results results = solve_with({"Lower corner=0", "Upper corner=1", "Force=1",
                                      "Temperature=1e-5", "Formula=1", "Probes=1; 0.99998"});
  EXPECT_TRUE(is_right(results, "density_1", infinity, 1e5));
  EXPECT_TRUE(is_right(results, "density_2", infinity, 1e5 * std::exp(-2)));
}

TEST(Diffusion, FindsAWellFarFromTheStart) {
  EXPECT_TRUE(is_right(solve_with({"Potential=min(x^2, (x - 50)^2)", "Temperature=0.5", "Point=0",
                                   "Averages=mean: x"}),
                       "mean", infinity, 25));
}

TEST(Diffusion, LeavesASquareWithRepeatedRates) {
  const Results results = solve_with({"Variables=x, y", "Lower corner=0, 0", "Upper corner=1, 1",
                                      "Absorbing=x lower, x upper, y lower, y upper",
                                      "Temperature=1", "Point=0.5, 0.5", "Eigenvalues=3"});
  EXPECT_TRUE(is_right(results, "exit_y_lower", infinity, 0.25));
  EXPECT_TRUE(is_right(results, "eigenvalue_1", infinity, 2 * pi * pi));
  EXPECT_TRUE(is_right(results, "eigenvalue_2", infinity, 5 * pi * pi));
  EXPECT_TRUE(is_right(results, "eigenvalue_3", infinity, 5 * pi * pi));
}

TEST(Diffusion, TakesAFullTensorAndATurningForce) {
  // With b = -A x, the covariance solves A C + C Aᵀ = 2 D.
  const Results results =
      solve_with({"Variables=x, y", "Force=-x - y; x - y", "Diffusion=1; 0.5; 0.5; 1", "Point=1, 0",
                  "Output times=1, inf", "Averages=mean: x; xx: x^2; xy: x*y", "Tolerance=1e-5"});
  EXPECT_TRUE(is_right(results, "mean", 1, std::exp(-1) * std::cos(1)));
  EXPECT_TRUE(is_right(results, "xx", infinity, 0.75));
  EXPECT_TRUE(is_right(results, "xy", infinity, 0.25));
}

TEST(Diffusion, MayJumpAcrossACircle) {
  // With no drift, D ρ is constant.
  const Results results =
      solve_with({"Variables=x, y", "Lower corner=-2, -2", "Upper corner=2, 2",
                  "Diffusion=if(x^2 + y^2 < 1, 1, 3)", "Formula=1", "Probes=0.3, 0.2"});
  EXPECT_TRUE(is_right(results, "density_1", infinity, 1 / (pi + (16 - pi) / 3)));
}

TEST(Driving, IsSteppedToItsSwitchAndThenSettles) {
  const Results results =
      solve_with({"Potential=if(t < 1, 0.5, 2)*x^2", "Temperature=1", "Point=1",
                  "Output times=1.2, inf", "Averages=mean: x; second: x^2", "Tolerance=1e-8"});
  EXPECT_TRUE(is_right(results, "mean", 1.2, std::exp(-1.8)));
  EXPECT_TRUE(is_right(results, "second", infinity, 0.25));
}

TEST(Driving, DoesNotStepOverABriefPulse) {
  for (const std::string temperature : {"Temperature=0.5", "Temperature=0"}) {
    const Results results =
        solve_with({"Potential=x^2", "Force=500*exp(-((t - 2.03)/0.001)^2)", temperature, "Point=0",
                    "Output times=3", "Averages=mean: x"});
    EXPECT_TRUE(is_right(results, "mean", 3, 0.5 * std::sqrt(pi) * std::exp(-1.94 + 1e-6)));
  }
}

TEST(Diffusion, ReportsAStartThatJumps) {
  const Results results = solve_with({"Variables=x, y", "Potential=abs(x)", "Temperature=1",
                                      "Formula=(abs(x) < 1)*(abs(y) < 2)", "Output times=0, 0.1",
                                      "Probes=0.9, 0", "Averages=yy: y^2"});
  EXPECT_TRUE(is_right(results, "density_1", 0, 0.125));
  EXPECT_TRUE(is_right(results, "free_energy", 0, 0.5 - std::log(8)));
  EXPECT_TRUE(is_right(results, "yy", 0.1, 4.0 / 3 + 0.2));
}

TEST(Driving, ReachesLateTimesAndItsCycleAverage) {
  const Results results =
      solve_with({"Potential=(x - sin(t))^2/2", "Period=2*pi", "Temperature=0.1", "Point=1",
                  "Output times=1e9, inf", "Averages=mean: x; second: x^2"});
  EXPECT_TRUE(is_right(results, "mean", 1e9, (std::sin(1e9) - std::cos(1e9)) / 2));
  EXPECT_TRUE(is_right(results, "second", infinity, 0.35));
}

TEST(Driving, CarriesTheMeshWithAMovingKink) {
  // Seen from the kink, the density settles to a two-sided exponential.
  const Results results = solve_with({"Potential=2*abs(x - t)", "Temperature=0.25", "Point=0",
                                      "Output times=25", "Probes=25", "Tolerance=1e-7"});
  EXPECT_TRUE(is_right(results, "density_1", 25, 3));
}

TEST(Transport, CarriesADensityAndGathersItOnAKink) {
  const Results smooth =
      solve_with({"Force=-x", "Temperature=0", "Formula=exp(-x^2)", "Output times=2", "Probes=0"});
  EXPECT_TRUE(is_right(smooth, "density_1", 2, std::exp(2) / std::sqrt(pi)));
  const Results kinked = solve_with({"Potential=abs(x)", "Temperature=0", "Formula=(x > 0)*(x < 2)",
                                     "Output times=0.7, inf", "Averages=mean: x", "Probes=1"});
  EXPECT_TRUE(is_right(kinked, "mean", 0.7, 1.3 * 1.3 / 4));
  EXPECT_TRUE(is_right(kinked, "mean", infinity, 0));
  EXPECT_EQ(kinked.find("density_1", 0.7), nullptr);
}

TEST(Transport, SlidesAlongAKinkAndLeavesThroughAWall) {
  const Results results =
      solve_with({"Variables=x, y", "Potential=2*abs(x - y) - x", "Temperature=0",
                  "Upper corner=3, inf", "Absorbing=x upper", "Point=1, 0"});
  // x + y grows at rate 1 throughout, and the point leaves at (3, 3).
  EXPECT_TRUE(is_right(results, "mean_exit_time", infinity, 5));
}

TEST(Transport, ReportsItsVelocityAndItsExitRate) {
  const Results results =
      solve_with({"Force=2", "Temperature=0", "Upper corner=1", "Absorbing=x upper",
                  "Formula=exp(-8*x^2)", "Output times=0.4"});
  const double below_wall = 0.5 * std::erfc(-std::sqrt(8.0));
  const double inside = 0.5 * std::erfc(-0.2 * std::sqrt(8.0)) / below_wall;
  EXPECT_TRUE(is_right(results, "velocity_x", 0.4, 2 * inside));
  EXPECT_TRUE(is_right(results, "exit_rate_x_upper", 0.4,
                       2 * std::sqrt(8 / pi) * std::exp(-8 * 0.04) / below_wall));
}

TEST(MeshFile, GivesTheExitTimeOfADisc) {
  const Results results =
      solve_with({"Variables=x, y", "Mesh file=" + source_path("meshes/samples/disc.msh").string(),
                  "Absorbing=north, south", "Temperature=1", "Point=0.5, 0", "Tolerance=1e-5"});
  // The mesh's parabolas miss the circle by about 1e-5.
  EXPECT_NEAR(results.find("mean_exit_time", infinity)->value, 0.75 / 4, 2e-5);
  EXPECT_NEAR(results.find("exit_north", infinity)->value, 0.5, 2e-5);
}

class LastFrame : public Observer {
public:
  explicit LastFrame(Frame &last) : last(last) {}
  bool wants_frames() const override { return true; }
  void frame(std::string_view /*series*/, const Frame &frame) override { last = frame; }

private:
  Frame &last;
};

TEST(Fields, HoldTheCommittor) {
  Frame frame;
  solve_with({"Lower corner=0", "Upper corner=1", "Absorbing=x lower, x upper", "Force=2",
              "Temperature=1", "Point=0.5"},
             LastFrame(frame));
  const auto committor = std::ranges::find(frame.fields, "committor_x_upper", &Field::name);
  ASSERT_NE(committor, frame.fields.end());
  for (std::size_t i = 0; const double x : std::get<LagrangeCells>(frame.geometry).points[0])
    EXPECT_NEAR(committor->components[0][i++], std::expm1(-2 * x) / std::expm1(-2), 1e-8);
}

TEST(Refusals, NameTheKeyAtFault) {
  const std::vector<std::pair<const Key *, std::vector<std::string>>> faults{
      {&keys::output_times, {"Temperature=1", "Point=0"}},
      {&keys::output_times, {"Force=1", "Temperature=1", "Point=0"}},
      {&keys::output_times, {"Lower corner=0", "Absorbing=x lower", "Temperature=1", "Point=1"}},
      {&keys::output_times, {"Potential=(x - t)^2", "Temperature=1", "Point=0"}},
      {&keys::period, {"Potential=(x - sin(t))^2", "Period=3", "Temperature=1", "Point=0"}},
      {&keys::potential, {"Potential=x^2 + (x > 0)", "Temperature=1", "Point=0"}},
      {&keys::diffusion, {"Variables=x, y", "Force=-x; -y", "Diffusion=1; 2; 2; 1", "Point=0, 0"}},
      {&keys::initial_point, {"Lower corner=0", "Potential=x", "Temperature=1", "Point=-1"}},
      {&keys::absorbing,
       {"Variables=x, v", "Lower corner=-1, -inf", "Upper corner=1, inf", "Force=v; -v",
        "Diffusion=0; 1", "Point=0, 0"}}};
  for (const auto &[key, assignments] : faults)
    try {
      solve_with(assignments);
      ADD_FAILURE() << "no refusal for " << assignments[0];
    } catch (const InputError &error) {
      EXPECT_EQ(error.key, key) << error.what();
    }
}

TEST(Refusals, AnImpossibleToleranceIsNotClaimed) {
  const Results results = solve_with({double_well, "Temperature=0.5", "Point=1", "Output times=1",
                                      "Averages=mean: x", "Tolerance=1e-16"});
  EXPECT_FALSE(results.find("mean", 1)->meets_tolerance());
  EXPECT_LT(results.find("mean", 1)->error, 1e-11);
}

TEST(Refusals, ABlowUpIsNotTakenForConservedMass) {
  // By t = 5 most paths have reached infinity.
  for (const std::string flow : {"Force=x^2", "Force=x^3", "Force=exp(x)", "Potential=-x^4/4"}) {
    const Results results = solve_with(
        {flow, "Temperature=1", "Formula=exp(-4*x^2)", "Output times=0.01, 5", "Tolerance=1e-3"});
    EXPECT_TRUE(results.shortfall) << flow;
    EXPECT_TRUE(results.find("mass", 0.01)->meets_tolerance()) << flow;
    EXPECT_EQ(results.find("mass", 5), nullptr) << flow;
  }
}

TEST(RandomKinks, GetHonestErrorsAndKeepTheirInvariants) {
  std::mt19937_64 random(7);
  const auto draw = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  for (int trial = 0; trial < 10; ++trial) {
    const bool is_plane = trial >= 7;
    std::string potential = is_plane ? "Potential=(x^2 + y^2)/2" : "Potential=x^2/4";
    for (int kink = 0; kink < 3; ++kink)
      potential += std::format(" + {}*abs(x + {}{} + {})", draw(-0.6, 1.5),
                               is_plane ? draw(-2, 2) : 0, is_plane ? "*y" : "", draw(-1.5, 1.5));
    const std::string place = is_plane ? "0.3, -0.2" : "0.3";
    std::vector<std::string> assignments{is_plane ? "Variables=x, y" : "Variables=x",
                                         potential,
                                         std::format("Temperature={}", draw(0.3, 1.5)),
                                         "Point=" + place,
                                         "Probes=" + place,
                                         "Output times=0.2, 1, inf",
                                         "Averages=mean: x; right: x > 0.1",
                                         "Eigenvalues=1",
                                         "Tolerance=1e-4"};
    const Results loose = solve_with(assignments);
    assignments.back() = is_plane ? "Tolerance=1e-6" : "Tolerance=1e-9";
    const Results tight = solve_with(assignments);
    for (const Estimate &estimate : loose.estimates) {
      const Estimate &better = *tight.find(estimate.quantity, estimate.time);
      EXPECT_TRUE(estimate.meets_tolerance() && better.meets_tolerance());
      EXPECT_LE(std::abs(estimate.value - better.value), estimate.error + better.error)
          << potential << ": " << estimate.quantity;
    }
    for (const auto &row : loose.tables.at(0).rows) {
      EXPECT_LT(row[1], 1e-10) << "mass defect";
      EXPECT_LT(row[2], 1e-4) << "negative mass";
    }
    EXPECT_GT(loose.find("free_energy", 0.2)->value, loose.find("free_energy", 1)->value);
    EXPECT_GT(loose.find("free_energy", 1)->value, loose.find("free_energy", infinity)->value);
  }
}

} // namespace
} // namespace rhoflow::testing
