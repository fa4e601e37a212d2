#include "solvers/numerics/free_memory.h"
#include "tests/support/csv_rows.h"
#include "tests/support/folders.h"

#include <cmath>

namespace rhoflow::testing {
namespace {

namespace fs = std::filesystem;

const Words one_second{"--time-limit", "1", "--threads", "1"};

/// A linear flow with a swirl, whose mean of x is exp(-t) cos(3 t), to a tolerance far out of
/// reach.
const Words hard_in_3d{"a.prm",
                       "--output",
                       "out",
                       "--set",
                       "Domain/Variables=x, y, z",
                       "--set",
                       "Dynamics/Potential=(x^2 + y^2 + z^2)/2",
                       "--set",
                       "Dynamics/Force=-3*y; 3*x; 0",
                       "--set",
                       "Initial density/Point=",
                       "--set",
                       "Initial density/Formula=exp(-(x - 1)^2 - y^2 - z^2)",
                       "--set",
                       "Tolerance=1e-11"};

void expect_honest_mean(const fs::path &folder) {
  if (const auto numbers = numbers_in(folder); !numbers.empty()) {
    EXPECT_NEAR(numbers.at("mean at 1")[0], std::exp(-1) * std::cos(3), numbers.at("mean at 1")[1]);
  }
}

void expect_cut(const ProgramRun &run, std::string_view cause) {
  EXPECT_EQ(run.status, 3) << run.output;
  EXPECT_TRUE(run.output.contains(cause)) << run.output;
}

class OutOfTime : public ::testing::TestWithParam<ProgramCase> {};

TEST_P(OutOfTime, EndsWithStatusThreeAndACheckpoint) {
  const Scratch scratch;
  const ProgramRun run =
      scratch.run(GetParam().arguments("out", one_second), {"prlimit", "--cpu=5"});
  expect_cut(run, "time limit");
  EXPECT_TRUE(fs::exists(scratch / "out/report.html"));
  EXPECT_TRUE(fs::exists(scratch / "out/checkpoint/checkpoint.prm"));
}

INSTANTIATE_TEST_SUITE_P(
    , OutOfTime,
    ::testing::Values(
        ProgramCase{"Jko", "lasso_2d", {"Discretization/Scheme=jko", "Tolerance=1e-5"}},
        ProgramCase{"Characteristics", "relu_ring", {"Tolerance=1e-9"}},
        ProgramCase{"Variances", "tanh_3d_variance", {"Fluctuations/Tolerance=1e-6"}},
        ProgramCase{"Regression", "diabetes_network", {"Particles/Steps=1e8"}}),
    [](const auto &one) { return one.param.name; });

TEST(TimeLimit, AHardProblemEndsWithHonestErrorsOnOneRankAndOnTwo) {
  const Scratch scratch;
  scratch.write("a.prm", quick_problem);
  for (const Words &launcher : {Words{"prlimit", "--cpu=10"}, on_ranks(2)}) {
    expect_cut(scratch.run(hard_in_3d + one_second + Words{"--overwrite"}, launcher), "time limit");
    expect_honest_mean(scratch / "out");
  }
}

TEST(TimeLimit, ChainsAreShortenedToFit) {
  const Scratch scratch;
  const ProgramCase endless{"",
                            "langevin_double_well",
                            {"Particles/Count=64", "Particles/Steps=2e9", "Domain/Variables=x",
                             "Dynamics/Potential=(x - 2)^2/2", "Observables/Averages=mean: x"}};
  expect_cut(scratch.run(endless.arguments("out", {"--time-limit", "2", "--threads", "1"})),
             "of 2000000000 steps");
  const auto means = csv_rows(scratch / "out/results.csv", {{"quantity", "mean_1"}});
  ASSERT_EQ(means.size(), 1U);
  EXPECT_NEAR(std::stod(means[0].at("value")), 2, 5 * std::stod(means[0].at("error")));
}

TEST(TimeLimit, ResultsThatMeetTheToleranceStandWithoutTheirCrossCheck) {
  const Scratch scratch;
  scratch.write("a.prm", quick_problem);
  const ProgramRun run = scratch.run(Words{"a.prm", "--set", "Particles/Count=1e8"} + one_second);
  EXPECT_EQ(run.status, 0) << run.output;
  EXPECT_TRUE(run.output.contains("cross-check was left out")) << run.output;
  EXPECT_NEAR(numbers_in(scratch / "output/a").at("mean at 1")[0], std::exp(-1), 1e-5);
}

TEST(TimeLimit, ResumeGoesOnToTheResultOfAFreeRun) {
  const Scratch scratch;
  scratch.write("a.prm", quick_problem);
  for (const auto &[command, table] : {std::pair(Words{"run"}, "results.csv"),
                                       {{"sweep", "--vary", "a=1|2"}, "sweep.csv"},
                                       {{"converge"}, "convergence.tex"}}) {
    const Words cut = command + Words{"a.prm", "--output", command[0]};
    expect_cut(scratch.run(cut + Words{"--time-limit", "1e-6"}), "time limit");
    ASSERT_EQ(scratch.run(cut + Words{"--resume", "--time-limit", "1000"}).status, 0);
    ASSERT_EQ(scratch.run(command + Words{"a.prm", "--output", "free", "--overwrite"}).status, 0);
    EXPECT_EQ(contents_of(scratch / command[0]).size(), contents_of(scratch / "free").size());
    EXPECT_TRUE(command[0] == "converge" ||
                read_file(scratch / command[0] / table) == read_file(scratch / "free" / table));
  }
}

TEST(Memory, ALimitOnAddressSpaceEndsInAnAnswerAndNeverInASpin) {
  const Scratch scratch;
  scratch.write("a.prm", quick_problem);
  const Words tiny{"prlimit", "--as=204800000", "--cpu=3"};
  EXPECT_EQ(scratch.run({"--version"}, tiny).status, 0);
  const ProgramRun refused = scratch.run({"a.prm"}, tiny);
  EXPECT_TRUE(refused.status == 0 ||
              (refused.status == 1 && refused.output.contains("out of memory")))
      << refused.output;

  expect_cut(scratch.run(hard_in_3d, {"prlimit", "--as=350000000", "--cpu=20"}), "memory");
  expect_honest_mean(scratch / "out");
}

TEST(Memory, TheTightestControlGroupCounts) {
  const Scratch scratch;
  scratch.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  EXPECT_EQ(free_memory(scratch / ""), 8000 * 1024);

  scratch.write("proc/self/cgroup", "0::/jobs/7\n");
  scratch.write("sys/fs/cgroup/jobs/7/memory.max", "max\n");
  scratch.write("sys/fs/cgroup/jobs/memory.max", "5000\n");
  scratch.write("sys/fs/cgroup/jobs/memory.current", "4000\n");
  scratch.write("sys/fs/cgroup/jobs/memory.stat",
                "anon 3700\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(free_memory(scratch / ""), 1300);

  // Version 1, in a container, which has its own group at the top.
  scratch.write("proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n");
  scratch.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "900\n");
  scratch.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "600\n");
  scratch.write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 50\n");
  EXPECT_EQ(free_memory(scratch / ""), 350);
}

} // namespace
} // namespace rhoflow::testing
