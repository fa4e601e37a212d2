#include "tests/support/folders.h"

#include <algorithm>

namespace rhoflow::testing {
namespace {

/// As between the nodes of a plain cluster, but on loopback.
Words over_tcp() {
  Words words = on_ranks(2);
  std::ranges::replace(words, std::string("self,vader"), std::string("self,tcp"));
  return words + Words{"--mca",
                       "btl_tcp_if_include",
                       "lo",
                       "--mca",
                       "oob_tcp_if_include",
                       "lo",
                       "--mca",
                       "osc",
                       "^sm"};
}

TEST(Launchers, TwoRanksAgreeWithOneOverTcp) {
  const Scratch scratch;
  const ProgramCase one{"", "lasso_2d", {"Particles/Count=500", "Tolerance=1e-4"}};
  ASSERT_EQ(scratch.run(one.arguments("one")).status, 0);
  const ProgramRun run = scratch.run(one.arguments("two"), over_tcp());
  ASSERT_EQ(run.status, 0) << run.output;
  const auto found = numbers_in(scratch / "two");
  for (const auto &[name, numbers] : numbers_in(scratch / "one"))
    EXPECT_NEAR(found.at(name)[0], numbers[0], numbers[1] + 1e-13) << name;

  const ProgramRun refused =
      scratch.run(one.arguments("three", {"--set", "Tolerance=x"}), over_tcp());
  EXPECT_EQ(refused.status, 2);
  EXPECT_TRUE(refused.output.contains("rhoflow: ")) << refused.output;
  EXPECT_EQ(refused.output.find("rhoflow: "), refused.output.rfind("rhoflow: ")) << refused.output;
}

TEST(Launchers, ProcessesThatCannotBeJoinedAreRefused) {
  const Scratch scratch;
  scratch.write("a.prm", quick_problem);
  for (const Words &variables : {Words{"SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=0"},
                                 Words{"SLURM_PROCID=1"}, Words{"PMI_SIZE=2", "PMI_RANK=0"}}) {
    const ProgramRun run = scratch.run({"a.prm"}, Words{"env"} + variables);
    EXPECT_EQ(run.status, 2) << run.output;
    EXPECT_TRUE(run.output.contains(variables[0])) << run.output;
    EXPECT_FALSE(std::filesystem::exists(scratch / "output"));
  }
  // A batch script that was granted several tasks, and a step of one.
  EXPECT_EQ(scratch.run({"a.prm"}, {"env", "SLURM_NTASKS=8", "SLURM_PROCID=0"}).status, 0);
  EXPECT_EQ(scratch.run({"a.prm"}, {"env", "SLURM_STEP_NUM_TASKS=1", "PMI_SIZE=1"}).status, 0);
}

} // namespace
} // namespace rhoflow::testing
