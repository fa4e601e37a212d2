#include "solvers/fokker_planck/schemes.h"
#include "solvers/problem/input_error.h"
#include "tests/fokker_planck/problems.h"
#include "tests/support/reference_case.h"

#include <format>
#include <random>

namespace rhoflow::testing {
namespace {

using Assignments = std::vector<std::string>;

Assignments operator+(Assignments first, const Assignments &second) {
  first.append_range(second);
  return first;
}

Results by_scheme(const Assignments &assignments, Observer &&observer = {}) {
  const FokkerPlanckProblem problem = problem_with(assignments);
  require_suitable_scheme(problem);
  return solve_by_scheme(problem, observer);
}

const std::vector<std::vector<double>> &rows_of(const Results &results, std::string_view name) {
  return std::ranges::find(results.tables, name, &Table::name)->rows;
}

double largest_gap(const Results &results, const Results &reference) {
  double gap = 0;
  for (const Estimate &estimate : reference.estimates)
    gap = std::max(
        gap, std::abs(results.find(estimate.quantity, estimate.time)->value - estimate.value));
  return gap;
}

void expect_tolerance_met(const Assignments &problem, const std::string &scheme,
                          const std::string &tolerance) {
  const Results reference = by_scheme(problem + Assignments{"Tolerance=" + tolerance + "/30"});
  const Results results = by_scheme(problem + Assignments{scheme, "Tolerance=" + tolerance});
  ASSERT_FALSE(results.shortfall) << *results.shortfall;
  ASSERT_EQ(results.estimates.size(), reference.estimates.size());
  for (const Estimate &exact : reference.estimates) {
    const Estimate &found = *results.find(exact.quantity, exact.time);
    EXPECT_TRUE(found.meets_tolerance()) << exact.quantity;
    EXPECT_LE(std::abs(found.value - exact.value), 2 * found.error + exact.error + 1e-13)
        << exact.quantity;
  }
}

const Assignments kinked_line{
    "Potential=abs(abs(x) - 1)",      "Temperature=1", "Formula=exp(-2*(x - 1.5)^2)",
    "Averages=mean: x; right: x > 0", "Probes=0.4",    "Output times=1"};
const Assignments kinked_plane{"Variables=x, y",
                               "Lower corner=-2, -2",
                               "Upper corner=2, 2",
                               "Potential=abs(x) + abs(y) + x*y/2",
                               "Temperature=1",
                               "Formula=exp(-(x - 1)^2 - (y + 0.5)^2)",
                               "Averages=mean: x; xy: x*y",
                               "Output times=0.5"};
const Assignments kinked_cube{"Variables=x, y, z",
                              "Lower corner=-1, -1, -1",
                              "Upper corner=1, 1, 1",
                              "Potential=abs(x) + abs(y) + abs(z)",
                              "Temperature=1",
                              "Formula=exp(x + y/2 - z/3)",
                              "Averages=mean: x; xy: x*y",
                              "Output times=0.25"};
const std::string control = "Scheme=interface control";

/// Theorem 4.3 of LI. With a force that is no gradient, both schemes solve for the same unknown on
/// a fixed mesh.
TEST(InterfaceControl, TendsToTheConformingSolutionAtFirstOrderInThePenalty) {
  const Assignments tight{"Tolerance=1e-9"};
  for (const Assignments &problem :
       {kinked_line + tight,
        kinked_plane + tight + Assignments{"Cells=2", "Degree=6", "Force=0.2*y; 0"},
        kinked_cube + tight + Assignments{"Cells=2", "Degree=3", "Force=0.2*y; 0; 0"}}) {
    const Results conforming = by_scheme(problem);
    std::vector<double> gaps;
    std::vector<double> jumps;
    for (const char *penalty : {"1e-4", "1e-5", "1e-6"}) {
      const Results results =
          by_scheme(problem + Assignments{control, std::format("Control penalty={}", penalty)});
      EXPECT_NEAR(results.estimates[0].value, 1, 1e-11);
      gaps.push_back(largest_gap(results, conforming));
      jumps.push_back(rows_of(results, "interface_control")[0][1]);
    }
    const double order = std::log10(gaps[0] / gaps[2]) / 2;
    RecordProperty("order_" + problem[0], std::format("{:.3f}", order));
    EXPECT_NEAR(order, 1, 0.1) << problem[0];
    EXPECT_NEAR(std::log10(jumps[0] / jumps[2]) / 2, 1, 0.15) << problem[0];
  }
}

TEST(InterfaceControl, ALargePenaltyKeepsTheMassAndGetsAnHonestError) {
  const Results exact = by_scheme(kinked_line + Assignments{"Tolerance=1e-9"});
  const Results results =
      by_scheme(kinked_line + Assignments{control, "Control penalty=1", "Time step=0.05"});
  EXPECT_NEAR(results.estimates[0].value, 1, 1e-11);
  EXPECT_TRUE(results.shortfall);
  const Estimate &mean = *results.find("mean", 1);
  EXPECT_GT(mean.error, 1e-3);
  EXPECT_NEAR(mean.error, std::abs(mean.value - exact.find("mean", 1)->value), 1e-5);
}

TEST(InterfaceControl, GivenStepsAreOfFourthOrder) {
  const Assignments problem = kinked_line + Assignments{"Tolerance=1e-10"};
  const Results exact = by_scheme(problem);
  const auto gap = [&](const char *step) {
    return largest_gap(by_scheme(problem + Assignments{control, step}), exact);
  };
  EXPECT_NEAR(std::log2(gap("Time step=0.05") / gap("Time step=0.025")), 4, 0.3);
}

TEST(InterfaceControl, MeetsItsToleranceWithWallsForcesJumpsAndTime) {
  for (const Assignments &problem :
       {kinked_line + Assignments{"Potential=abs(x - sin(2*t))"},
        kinked_line + Assignments{"Potential=abs(x)*(t < 0.4)", "Force=0.5"},
        Assignments{"Diffusion=1 + 2*(x > 0)", "Force=-x", "Point=0", "Probes=0.3; -0.3",
                    "Output times=0.2, 1"},
        kinked_plane + Assignments{"Absorbing=x upper, y lower", "Force=y; -x"},
        kinked_plane + Assignments{"Potential=abs(x) + abs(x + 2*y - 0.5)"}})
    expect_tolerance_met(problem, control, "1e-5");
}

TEST(InterfaceControl, SolvesTheReferenceCases) {
  for (const char *name : {"double_well", "lasso_2d"})
    EXPECT_EQ(reference_case_faults(name, {"Particles/Count=0", "Discretization/" + control}),
              Assignments());
}

/// Theorem 4.4 of LI.
TEST(Jko, TendsToTheConformingSolutionAtFirstOrderInTheStep) {
  for (const Assignments &problem : {kinked_line, kinked_plane}) {
    const Results conforming = by_scheme(problem);
    const auto gap = [&](const char *step) {
      return largest_gap(by_scheme(problem + Assignments{"Scheme=jko", "Tolerance=1e-4", step}),
                         conforming);
    };
    const double order = std::log2(gap("Time step=0.05") / gap("Time step=0.0125")) / 2;
    RecordProperty("order_" + problem[0], std::format("{:.3f}", order));
    EXPECT_NEAR(order, 1, 0.1) << problem[0];
  }
}

/// Between normal laws W² is the squared difference of the means plus that of the deviations.
TEST(Jko, ALongStepOnALineIsTheTrueWassersteinMinimiser) {
  const double h = 0.5;
  const Results results = by_scheme(
      {"Potential=x^2/2", "Temperature=1", "Formula=exp(-(x - 2)^2/(2*0.3^2))",
       "Averages=mean: x; square: x^2", "Output times=0.5", "Scheme=jko", "Time step=0.5"});
  const double mean = results.find("mean", h)->value;
  EXPECT_NEAR(mean, 2 / (1 + h), 5e-4);
  EXPECT_NEAR(std::sqrt(results.find("square", h)->value - mean * mean),
              (0.3 + std::sqrt(0.09 + 4 * h * (1 + h))) / (2 * (1 + h)), 5e-4);
}

class LeastDensity : public Observer {
public:
  explicit LeastDensity(double &least) : least(least) {}
  bool wants_frames() const override { return true; }
  void frame(std::string_view, const Frame &frame) override {
    least = std::min(least, std::ranges::min(frame.fields[0].components[0]));
  }

private:
  double &least;
};

TEST(Jko, StepsOfAnySizeKeepMassAndSignAndLowerTheFreeEnergy) {
  std::mt19937 random(5);
  const auto number = [&] { return std::uniform_real_distribution(0.2, 1.2)(random); };
  for (const double step : {1e-2, 0.3, 10.0, 1e4})
    for (const Assignments &shape :
         {Assignments{"Lower corner=-2", "Upper corner=2", "Point=1.3", "Cells=100"},
          Assignments{"Lower corner=-2", "Upper corner=2", "Periodic=x", "Formula=x > 1",
                      "Cells=80"},
          Assignments{"Variables=x, y", "Lower corner=-2, -2", "Upper corner=2, 2", "Point=1, 0.5",
                      "Cells=12"}}) {
      const std::string potential =
          std::format("Potential={}*abs(abs(x) - {}){}", 2 * number(), number(),
                      shape[0].starts_with("Variables") ? " + abs(x + 2*y)/2" : "");
      SCOPED_TRACE(std::format("{}, {}, step {}", shape[2], potential, step));
      double least = infinity;
      const Results results =
          by_scheme(shape + Assignments{potential, "Temperature=0.5", "Scheme=jko",
                                        "Tolerance=1e-2", std::format("Time step={}", step),
                                        std::format("Output times={}", 8 * step)},
                    LeastDensity(least));
      const auto &rows = rows_of(results, "free_energy");
      ASSERT_EQ(rows.size(), 9U);
      EXPECT_LT(rows[1][1], rows[0][1] - 1e-3);
      for (std::size_t k = 1; k < rows.size(); ++k)
        EXPECT_LE(rows[k][1], rows[k - 1][1] + 1e-12);
      EXPECT_NEAR(results.estimates[0].value, 1, 1e-12);
      EXPECT_TRUE(least > 0 && least < 1);
    }
}

TEST(Jko, MeetsItsToleranceInEachDimension) {
  for (const Assignments &problem :
       {kinked_line, kinked_line + Assignments{"Potential=abs(x - sin(2*t))"},
        kinked_plane + Assignments{"Potential=abs(x) + abs(x + 2*y - 0.5)"}, kinked_cube})
    expect_tolerance_met(problem, "Scheme=jko", "1e-3");
}

/// A vacuum makes the distance nearly kinked in the mass that crosses it.
TEST(Jko, MeetsATightToleranceAcrossAVacuum) {
  for (const Assignments &problem :
       {Assignments{"Lower corner=0", "Upper corner=1", "Periodic=x", "Potential=abs(x - 0.5)",
                    "Temperature=0.2", "Point=0.1", "Probes=0.9", "Output times=0.1"},
        kinked_line + Assignments{"Formula=(abs(x - 2) < 0.2) + 2*(abs(x + 1.5) < 0.1)"}})
    expect_tolerance_met(problem, "Scheme=jko", "5e-5");
}

TEST(Schemes, RefuseWhatTheyCannotSolve) {
  for (const Assignments &extra :
       {Assignments{"Scheme=jko", "Force=1"},
        Assignments{"Scheme=jko", "Lower corner=-3", "Absorbing=x lower"},
        Assignments{"Scheme=jko", "Lower corner=-3", "Upper corner=4", "Periodic=x"},
        Assignments{"Scheme=jko", "Temperature=0"}, Assignments{control, "Temperature=0"},
        Assignments{"Control penalty=1e-3"}})
    EXPECT_THROW(by_scheme(kinked_line + extra), InputError) << extra.back();
}

} // namespace
} // namespace rhoflow::testing
