#include "solvers/io/text.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

namespace rhoflow::testing {
namespace {

TEST(SamplingRun, TheDoubleWellExperimentDrawsItsFigures) {
  const Scratch scratch;
  const ProgramRun run =
      scratch.run({source_path("parameters/langevin_double_well.prm"), "--output", "out", "--set",
                   "Particles/Steps=1e5", "--set", "Particles/Saved samples=10"});
  // At the smallest step these chains cover a time of 10, which is too short to mix.
  ASSERT_EQ(run.status, 3) << run.output;
  for (const std::string name : {"gibbs", "histogram_x_1", "histogram_x_4", "wasserstein"})
    EXPECT_TRUE(std::filesystem::exists(scratch / ("out/plots/" + name + ".svg"))) << name;
  EXPECT_EQ(split_lines(read_text_file(scratch / "out/samples_2.csv")).size(), 11U);
}

TEST(SamplingRun, ADivergingNetworkNamesItsStepSizeAndWritesNothing) {
  const Scratch scratch;
  const ProgramRun run =
      scratch.run({source_path("parameters/diabetes_network.prm"), "--output", "out", "--set",
                   "Particles/Method=ula", "--set", "Particles/Step size=0.25"});
  EXPECT_EQ(run.status, 2);
  EXPECT_NE(run.output.find("step size 0.25 diverged"), std::string::npos) << run.output;
  EXPECT_FALSE(std::filesystem::exists(scratch / "out"));
}

} // namespace
} // namespace rhoflow::testing
