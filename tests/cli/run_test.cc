#include "solvers/io/text.h"
#include "solvers/studies/verdict.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

namespace rhoflow::testing {
namespace {

namespace fs = std::filesystem;

ProgramRun run_quickly(const Scratch &scratch, std::vector<std::string> arguments = {}) {
  arguments.insert(arguments.begin(), {source_path("parameters/motorcycle.prm"), "--set",
                                       "Output times=1", "--set", "Particles/Width=64"});
  return scratch.run(arguments);
}

TEST(Run, WritesAFolderThatRepeatsItself) {
  const Scratch scratch;
  const ProgramRun run = run_quickly(scratch);
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_TRUE(split_lines(run.output).back().starts_with("Tolerance met. The particles agree"));
  for (const char *name : {"solution.pvd", "particles.pvd", "report.html", "log.txt", "loss.csv",
                           "output.csv", "signed_density.csv", "kernel_eigenvalues.csv"})
    EXPECT_GT(fs::file_size(scratch / "output/motorcycle" / name), 0) << name;
  const std::string field =
      read_text_file(scratch / "output/motorcycle/solution/solution-0000.vti");
  EXPECT_NE(field.find(R"(type="Float64" Name="density")"), std::string::npos);

  const std::string results = read_text_file(scratch / "output/motorcycle/results.csv");
  EXPECT_TRUE(results.starts_with("quantity,time,value,error,particles,particles_error\nmass,1,"));
  ASSERT_EQ(scratch.run({"output/motorcycle/parameters.prm", "--output", "again", "--threads", "1"})
                .status,
            0);
  EXPECT_EQ(read_text_file(scratch / "again/results.csv"), results);

  ASSERT_EQ(run_quickly(scratch, {"--quiet"}).output, "");
  EXPECT_TRUE(fs::exists(scratch / "output/motorcycle-2/results.csv"));
}

TEST(Run, NeverLosesAFile) {
  const Scratch scratch;
  scratch.write("out/notes.txt", "mine");
  scratch.write("out/log.txt", "mine too");
  EXPECT_EQ(run_quickly(scratch, {"--output", "out"}).status, 2);
  ASSERT_EQ(
      run_quickly(scratch, {"--output", "out", "--overwrite", "--set", "Output times=0, 1"}).status,
      0);
  const std::string results = read_text_file(scratch / "out/results.csv");

  // This fault shows only while solving.
  const std::string undefined_later = "Observables/Averages=a: sqrt(16 - c^2)";
  EXPECT_EQ(run_quickly(scratch, {"--output", "out", "--overwrite", "--set", undefined_later,
                                  "--set", "Output times=50"})
                .status,
            2);
  const ProgramRun changed = run_quickly(scratch, {"--output", "out", "--resume"});
  EXPECT_EQ(changed.status, 2);
  EXPECT_NE(changed.output.find("was '0, 1' and is now '1'"), std::string::npos) << changed.output;
  EXPECT_EQ(read_text_file(scratch / "out/results.csv"), results);

  ASSERT_EQ(run_quickly(scratch, {"--output", "out", "--overwrite"}).status, 0);
  EXPECT_FALSE(fs::exists(scratch / "out/solution/solution-0001.vti"));
  EXPECT_EQ(read_text_file(scratch / "out/notes.txt"), "mine");
  EXPECT_EQ(read_text_file(scratch / "out/log.txt.kept"), "mine too");
}

TEST(Run, CheckAndBadInputWriteNothing) {
  const Scratch scratch;
  const ProgramRun check = scratch.run({"check", source_path("parameters/relu_points.prm")});
  EXPECT_EQ(check.status, 0);
  EXPECT_NE(check.output.find("w*x + b = 0"), std::string::npos) << check.output;
  EXPECT_NE(check.output.find("6 rows"), std::string::npos);
  EXPECT_EQ(run_quickly(scratch, {"--set", "Network/Target column=acel"}).status, 2);
  EXPECT_TRUE(fs::is_empty(scratch / ""));
}

TEST(Run, AMissedToleranceExitsWithThree) {
  const Scratch scratch;
  const ProgramRun run =
      run_quickly(scratch, {"--set", "Discretization/Cells=3", "--output", "out"});
  EXPECT_EQ(run.status, 3);
  EXPECT_TRUE(split_lines(run.output).back().starts_with("Tolerance missed")) << run.output;
  EXPECT_TRUE(fs::exists(scratch / "out/results.csv"));
}

TEST(Verdict, ParticlesMayDifferByFiveTimesTheirError) {
  const auto is_trusted = [](double sampled) {
    return judge({{{"a", 1, 2, 0, 0}, Estimate{"a", 1, sampled, 0.1}}}, {}).trusted;
  };
  EXPECT_TRUE(is_trusted(2.49));
  EXPECT_FALSE(is_trusted(1.49));
}

} // namespace
} // namespace rhoflow::testing
