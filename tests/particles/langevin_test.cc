#include "solvers/io/read_fokker_planck.h"
#include "solvers/numerics/parallel.h"
#include "solvers/particles/langevin_check.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

#include <format>
#include <numbers>

namespace rhoflow {
namespace {

using std::numbers::pi;

struct Listener : Observer {
  void note(const std::string &line) override { notes += line; }
  bool wants_frames() const override { return true; }
  void frame(std::string_view /*series*/, const Frame &frame) override { frames.push_back(frame); }

  std::string notes;
  std::vector<Frame> frames;
};

class LangevinPaths : public ::testing::Test {
protected:
  void follow(const std::vector<std::string> &assignments, double budget = 1.5e9) {
    const testing::Scratch scratch;
    ParameterFile file(scratch.write("case.prm", "set Problem = fokker-planck\n"));
    file.override_with("Domain/Variables=x");
    for (const std::string &assignment : assignments)
      file.override_with(assignment);
    results = langevin_check(read_fokker_planck(file), listener, budget);
  }

  /// The estimate is right within its error, and that error is at most `sharpness`.
  void expect(const std::string &quantity, double time, double exact, double sharpness) const {
    const Estimate *const estimate = results.find(quantity, time);
    ASSERT_TRUE(estimate) << quantity << " at " << time << ": " << listener.notes;
    EXPECT_NEAR(estimate->value, exact, 4 * estimate->error) << quantity << " at " << time;
    EXPECT_LT(estimate->error, sharpness) << quantity << " at " << time;
  }

  Listener listener;
  Results results;
};

double normal_cdf(double x) {
  return std::erfc(-x / std::numbers::sqrt2) / 2;
}

TEST_F(LangevinPaths, RelaxInAHarmonicWellWhateverTheUnits) {
  for (const auto &[length, time] : {std::pair{1.0, 1.0}, {1e-7, 1e-9}}) {
    follow({std::format("Constants=l = {}, s = {}", length, time), "Output times=0, s, inf",
            "Dynamics/Force=-x/s", "Dynamics/Temperature=l^2/s", "Initial density/Point=2*l",
            "Observables/Averages=mean: x/l; second: (x/l)^2", "Observables/Probes=l"});
    const double mean = 2 * std::exp(-1);
    const double variance = 1 - std::exp(-2);
    expect("mean", time, mean, 0.02);
    expect("velocity_x", time, -mean * length / time, 0.02 * length / time);
    expect("density_1", time,
           std::exp(-std::pow(1 - mean, 2) / (2 * variance)) / std::sqrt(2 * pi * variance) /
               length,
           0.06 / length);
    expect("second", infinity, 1, 0.03);
  }
}

TEST_F(LangevinPaths, CrossAMovingAbsorbingWallAsLevySays) {
  follow({"Output times=1, inf", "Domain/Upper corner=1 - t/2", "Domain/Absorbing=x upper",
          "Dynamics/Force=0.5", "Dynamics/Temperature=0.5", "Initial density/Point=0"},
         4e9);
  const double absorbed = normal_cdf(0) + std::exp(2) * normal_cdf(-2);
  expect("exit_x_upper", 1, absorbed, 0.01);
  expect("mass", 1, 1 - absorbed, 0.01);
  expect("exit_rate_x_upper", 1, 1 / std::sqrt(2 * pi), 0.08);
  expect("mean_exit_time", infinity, 1, 0.02);
}

TEST_F(LangevinPaths, ReflectAlongTheConormal) {
  // A reflection along the normal would pile mass into two corners.
  follow({"Domain/Variables=x, y", "Output times=2", "Domain/Lower corner=0, 0",
          "Domain/Upper corner=1, 1", "Dynamics/Diffusion=1; 0.7; 0.7; 1",
          "Initial density/Point=0.2, 0.9", "Observables/Averages=xy: (x - 0.5)*(y - 0.5)"},
         4e9);
  expect("xy", 2, 0, 0.002);
}

TEST_F(LangevinPaths, GatherWhereTheItoNoiseIsWeak) {
  follow({"Output times=inf", "Domain/Lower corner=-1", "Domain/Upper corner=1",
          "Dynamics/Diffusion=if(x < 0, 1, 3)", "Initial density/Formula=1",
          "Observables/Averages=left: x < 0", "Observables/Probes=0; -1"},
         4e9);
  expect("left", infinity, 0.75, 0.02);
  expect("density_2", infinity, 0.75, 0.1);
  EXPECT_FALSE(results.find("density_1", infinity));
}

TEST_F(LangevinPaths, ResolveTheLayerIntoWhichADriftPressesThem) {
  follow({"Output times=0.012", "Domain/Lower corner=0", "Dynamics/Force=-100",
          "Dynamics/Temperature=0.1", "Initial density/Point=0.9", "Observables/Averages=mean: x",
          "Observables/Probes=0.002"},
         4e9);
  expect("mean", 0.012, 1e-3, 1e-4);
  expect("density_1", 0.012, 1000 * std::exp(-2), 40);
}

TEST_F(LangevinPaths, StepToAShortPulse) {
  follow({"Output times=10", "Dynamics/Force=1e4*(t > 7)*(t < 7.0001)", "Dynamics/Temperature=0.01",
          "Initial density/Point=0", "Observables/Averages=mean: x"});
  expect("mean", 10, 1, 0.01);
}

TEST_F(LangevinPaths, AverageOverTheCycleOfAShakenTrap) {
  follow({"Output times=inf", "Dynamics/Potential=(x - 2*sin(t))^2/2", "Dynamics/Period=2*pi",
          "Dynamics/Temperature=1", "Initial density/Point=3", "Observables/Averages=second: x^2"},
         4e9);
  expect("second", infinity, 2, 0.03);
}

TEST_F(LangevinPaths, FeelABarrierThatIsFarNarrowerThanTheBox) {
  follow({"Output times=inf", "Domain/Lower corner=0", "Domain/Upper corner=1",
          "Domain/Absorbing=x upper", "Dynamics/Potential=2*max(0, 1 - abs(x - 0.5)/0.05)",
          "Dynamics/Temperature=1", "Initial density/Point=0"},
         default_langevin_budget);
  double mean_time = 0;
  double mass_behind = 0;
  constexpr double dx = 1e-5;
  for (int i = 0; i < 1 / dx; ++i) {
    const double boltzmann =
        std::exp(-2 * std::max(0.0, 1 - std::abs((i + 0.5) * dx - 0.5) / 0.05));
    mass_behind += boltzmann * dx;
    mean_time += mass_behind / boltzmann * dx;
  }
  expect("mean_exit_time", infinity, mean_time, 0.04);
}

TEST_F(LangevinPaths, DoNotTakeOneWellForTheStationaryState) {
  const std::vector<std::string> cold{"Output times=1e9, inf", "Dynamics/Temperature=0.02",
                                      "Initial density/Point=1", "Observables/Averages=mean: x"};
  auto with = [&](const std::string &assignment) {
    auto all = cold;
    all.push_back(assignment);
    return all;
  };
  follow(with("Dynamics/Force=4*x - 4*x^3"));
  EXPECT_TRUE(results.estimates.empty());
  EXPECT_NE(listener.notes.find("skip t = 1e+09"), std::string::npos);
  EXPECT_NE(listener.notes.find("skip t = inf"), std::string::npos);

  follow(with("Dynamics/Potential=abs(abs(x) - 1) - 50"));
  expect("mean", infinity, 0, 0.01);
  expect("free_energy", infinity, -50 - 0.02 * std::log(4 * 0.02), 1e-4);
}

TEST_F(LangevinPaths, FollowAFlowWithoutNoise) {
  follow({"Domain/Variables=x, v", "Output times=3", "Dynamics/Force=v; -x",
          "Dynamics/Temperature=0", "Initial density/Point=1, 0", "Observables/Averages=mean: x"});
  expect("mean", 3, std::cos(3), 0.01);
}

TEST_F(LangevinPaths, LeaveAPointWhereOnlyTheVelocityIsNoisy) {
  follow({"Domain/Variables=x, v", "Output times=1", "Dynamics/Force=v; 0",
          "Dynamics/Diffusion=0; 1", "Initial density/Point=0, 0", "Observables/Averages=xx: x^2"});
  expect("xx", 1, 2.0 / 3, 0.03);
}

TEST_F(LangevinPaths, GiveTheSameBitsAndFramesOnAnyNumberOfThreads) {
  std::vector<double> values;
  for (const unsigned threads : {1, 0}) {
    set_n_threads(threads);
    follow({"Output times=0.5, 1", "Domain/Lower corner=0", "Domain/Upper corner=1",
            "Domain/Periodic=x", "Dynamics/Force=1 + sin(2*pi*x)", "Dynamics/Temperature=0.3",
            "Initial density/Formula=x", "Particles/Count=640"});
    values.push_back(results.estimates.back().value);
  }
  EXPECT_EQ(values[0], values[1]);
  ASSERT_EQ(listener.frames.size(), 4U);
  const auto &x = std::get<PointCloud>(listener.frames[1].geometry).points.at(0);
  EXPECT_EQ(x.size(), 640U);
  EXPECT_TRUE(std::ranges::all_of(x, [](double one) { return one >= 0 && one <= 1; }));
}

} // namespace
} // namespace rhoflow
