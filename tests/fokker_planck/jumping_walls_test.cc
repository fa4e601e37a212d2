#include "solvers/particles/langevin_check.h"
#include "tests/fokker_planck/problems.h"

namespace rhoflow::testing {
namespace {

struct Known {
  std::string quantity;
  double time;
  double value;
};

struct JumpCase {
  std::vector<std::string> assignments;
  std::vector<Known> known;
};

/// The values come from series of sines or cosines, restarted at each jump.
std::vector<JumpCase> jump_cases() {
  const std::string both = "Absorbing=x lower, x upper";
  std::vector<JumpCase> cases{
      {{"Lower corner=-(1 - 0.2*floor(t/0.5))", "Upper corner=1 - 0.2*floor(t/0.5)", both,
        "Force=1", "Point=0", "Output times=0.9, 1.4"},
       {{"mass", 0.9, 0.188440047378}, {"exit_x_upper", 1.4, 0.824571421296}}},
      {{"Lower corner=-1", "Upper corner=if(t < 0.5, 1, 2)", both, "Point=0.2", "Output times=1"},
       {{"mass", 1, 0.50573737853059}, {"mean", 1, 0.14494751697589}}},
      {{"Lower corner=-1", "Upper corner=if(t < 0.5, 1, 0.6)", both, "Point=0.2",
        "Output times=0.5, 0.8"},
       {{"mass", 0.5, 0.57977984234641},
        {"mean", 0.5, -0.021787792510034},
        {"mass", 0.8, 0.2940262430474}}},
      {{"Lower corner=0", "Upper corner=if(t < 0.5, 1, 0.6)", "Point=0.2", "Output times=0.52"},
       {{"mean", 0.52, 0.36276588393823}}},
      {{"Lower corner=0", "Upper corner=1 + (t > 0.5)", "Point=0.2", "Output times=0.7"},
       {{"mean", 0.7, 0.57992134842531}}},
      {{"Lower corner=0", "Upper corner=if(mod(t, 0.2) < 0.1, 1, 0.7)", "Period=0.2", "Point=0.2",
        "Output times=2.45"},
       {{"mean", 2.45, 0.39152440378595}}},
      {{"Lower corner=-(1 - 0.5*floor(2*t))", "Upper corner=1 - 0.5*floor(2*t)", both, "Point=0"},
       {{"mean_exit_time", infinity, 0.52095929816867}, {"exit_x_upper", infinity, 0.5}}}};
  for (JumpCase &one : cases)
    one.assignments.insert(one.assignments.end(), {"Temperature=0.5", "Averages=mean: x"});
  return cases;
}

TEST(JumpingWalls, TakeOrSweepTheMassThatTheyPass) {
  for (const auto &[assignments, known] : jump_cases()) {
    const Results results = solve_with(assignments);
    for (const auto &[quantity, time, value] : known)
      EXPECT_TRUE(is_right(results, quantity, time, value)) << assignments[1] << ": " << quantity;
  }
}

TEST(JumpingWalls, AreTheLimitOfSteepOnes) {
  EXPECT_TRUE(
      is_right(solve_with({"Lower corner=-1", "Upper corner=0.8 - 0.2*tanh((t - 0.5)/1e-14)",
                           "Absorbing=x lower, x upper", "Temperature=0.5", "Point=0.2",
                           "Output times=0.8", "Tolerance=1e-5"}),
               "mass", 0.8, 0.2940262430474));
}

TEST(JumpingWalls, DoTheSameToPaths) {
  for (const auto &[assignments, known] : jump_cases()) {
    Observer silent;
    const Results results = langevin_check(problem_with(assignments), silent, 4e8);
    for (const auto &[quantity, time, value] : known) {
      const Estimate *const found = results.find(quantity, time);
      ASSERT_NE(found, nullptr) << assignments[1] << ": " << quantity;
      EXPECT_NEAR(found->value, value, 4 * found->error) << assignments[1] << ": " << quantity;
      EXPECT_LT(found->error, 0.02);
    }
  }
}

TEST(JumpingKinks, LeaveTheDensityWhereItIs) {
  // Until the density feels the kink again, it drifts towards it at unit speed.
  EXPECT_TRUE(
      is_right(solve_with({"Potential=abs(x - 6*(t > 0.5))", "Temperature=0.1",
                           "Formula=exp(-10*abs(x))", "Output times=1", "Averages=mean: x"}),
               "mean", 1, 0.5));
}

} // namespace
} // namespace rhoflow::testing
