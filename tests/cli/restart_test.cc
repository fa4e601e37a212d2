#include "solvers/io/checkpoint_file.h"
#include "solvers/studies/stopwatch.h"
#include "tests/support/program_cases.h"

#include <fstream>
#include <random>

namespace rhoflow::testing {
namespace {

namespace fs = std::filesystem;

const Words often{"--checkpoint-every", "0.02", "--resume"};

Words signalled_after(double seconds, const std::string &signal) {
  return {"timeout",  "--foreground", "--preserve-status",
          "--signal", signal,         std::to_string(seconds)};
}

class KilledRun : public ::testing::TestWithParam<ProgramCase> {};

TEST_P(KilledRun, EndsLikeAnUnbrokenOne) {
  const Scratch scratch;
  const Stopwatch stopwatch;
  const ProgramRun unbroken = scratch.run(GetParam().arguments("unbroken"));
  const double seconds = stopwatch.seconds();
  ASSERT_TRUE(unbroken.status == 0 || unbroken.status == 3) << unbroken.output;

  std::mt19937 random(1);
  for (int kill = 0; kill < 3; ++kill)
    scratch.run(
        GetParam().arguments("broken", often),
        signalled_after(seconds * std::uniform_real_distribution(0.15, 0.5)(random), "KILL"));
  const ProgramRun last = scratch.run(GetParam().arguments("broken", often));
  ASSERT_EQ(last.status, unbroken.status) << last.output;
  const auto found = numbers_in(scratch / "broken");
  for (const auto &[name, numbers] : numbers_in(scratch / "unbroken"))
    EXPECT_EQ(found.at(name), numbers) << name;
  EXPECT_FALSE(fs::exists(scratch / "broken/checkpoint"));
}

const ProgramCase chains{"Chains",
                         "langevin_double_well",
                         {"Particles/Count=64", "Particles/Steps=600000", "Particles/Burn in=1000",
                          "Particles/Saved samples=100"}};

INSTANTIATE_TEST_SUITE_P(
    , KilledRun,
    ::testing::Values(
        ProgramCase{"FokkerPlanck", "lasso_3d", {"Particles/Count=20000"}},
        ProgramCase{"Characteristics", "sine_bumps", {"Particles/Count=16", "Particles/Width=128"}},
        ProgramCase{"Variances", "sine_bumps_variance", {"Particles/Count=0", "Output times=2, 5"}},
        ProgramCase{
            "Regression", "diabetes_network", {"Particles/Steps=9000", "Particles/Burn in=500"}},
        chains),
    [](const auto &one) { return one.param.name; });

/// Far too long to finish.
ProgramCase endless() {
  ProgramCase one = chains;
  one.assignments.emplace_back("Particles/Steps=2e9");
  return one;
}

double steps_in(const fs::path &checkpoint) {
  return read_checkpoint(checkpoint).value().entries.begin()->second->step;
}

TEST(Restart, ASignalWritesACheckpointThatTheNextRunGoesOnFrom) {
  const Scratch scratch;
  const fs::path latest = scratch / "out/checkpoint/checkpoint-0.latest";
  double before = 0;
  for (const std::string signal : {"INT", "TERM"}) {
    const ProgramRun run =
        scratch.run(endless().arguments("out", {"--resume"}), signalled_after(1.5, signal));
    EXPECT_EQ(run.status, 1);
    EXPECT_NE(run.output.find("--resume to go on"), std::string::npos) << run.output;
    EXPECT_GT(steps_in(latest), before);
    before = steps_in(latest);
  }

  const ProgramRun changed =
      scratch.run(endless().arguments("out", {"--resume", "--set", "Particles/Seed=5"}));
  EXPECT_EQ(changed.status, 2);
  for (const char *part : {"Seed", "'1'", "'5'"})
    EXPECT_NE(changed.output.find(part), std::string::npos) << changed.output;

  std::fstream(latest, std::ios::in | std::ios::out | std::ios::binary)
          .seekp(fs::file_size(latest) / 2)
      << "damage";
  const ProgramRun mended =
      scratch.run(endless().arguments("out", {"--resume"}), signalled_after(1, "TERM"));
  EXPECT_NE(mended.output.find("it is damaged"), std::string::npos) << mended.output;
  EXPECT_NE(mended.output.find("Resuming from a checkpoint"), std::string::npos) << mended.output;
}

TEST(Restart, AKilledSweepKeepsItsFinishedRuns) {
  const Scratch scratch;
  Words sweep = endless().arguments(
      "out", {"--vary", "Particles/Steps=2000|2e9", "--resume", "--checkpoint-every", "0.01"});
  sweep.insert(sweep.begin(), "sweep");
  scratch.run(sweep, signalled_after(2, "KILL"));
  const auto written = fs::last_write_time(scratch / "out/run-1/results.csv");
  const ProgramRun resumed = scratch.run(sweep, signalled_after(1, "KILL"));
  EXPECT_NE(resumed.output.find("Run 1 of 2"), std::string::npos) << resumed.output;
  EXPECT_EQ(fs::last_write_time(scratch / "out/run-1/results.csv"), written);
}

TEST(Restart, AFullDiskIsAnErrorThatLeavesEarlierResults) {
  const Scratch scratch;
  const ProgramCase small{"", "lasso_2d", {"Particles/Count=0"}};
  ASSERT_EQ(scratch.run(small.arguments("out")).status, 0);
  const auto before = numbers_in(scratch / "out");
  const ProgramRun run =
      scratch.run(small.arguments("out", {"--overwrite"}), {"prlimit", "--fsize=50000"});
  EXPECT_EQ(run.status, 1);
  EXPECT_NE(run.output.find("cannot write"), std::string::npos) << run.output;
  EXPECT_EQ(numbers_in(scratch / "out"), before);
}

} // namespace
} // namespace rhoflow::testing
