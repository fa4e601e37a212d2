#include "tests/support/csv_rows.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

#include <cmath>

namespace rhoflow::testing {
namespace {

ProgramRun sweep_escape(const Scratch &scratch, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(),
                   {"sweep", source_path("parameters/cusp_escape.prm"), "--output", "out", "--set",
                    "Particles/Count=0", "--set", "Domain/Lower corner=", "--set",
                    "Constants=h = 1, k = h", "--set", "Dynamics/Potential=k*abs(abs(x) - 1)"});
  return scratch.run(arguments);
}

TEST(Sweep, VariesKeysAndConstantsInAllCombinations) {
  const Scratch scratch;
  const ProgramRun run =
      sweep_escape(scratch, {"--vary", "dynamics/temperature=0.25|0.5|1", "--vary", "h=1|2"});
  ASSERT_EQ(run.status, 0) << run.output;
  auto rows = csv_rows(scratch / "out/sweep.csv", {{"quantity", "mean_exit_time"}});
  ASSERT_EQ(rows.size(), 6U);
  for (CsvRow &row : rows) {
    const double height = std::stod(row["h"]);
    const double sigma = std::stod(row["Dynamics/Temperature"]) / height;
    EXPECT_NEAR(std::stod(row["value"]) * height / (2 * sigma * std::expm1(1 / sigma) - 1), 1,
                1e-8);
  }
  EXPECT_TRUE(std::filesystem::exists(scratch / "out/plots/sweep_mean_exit_time.svg"));
  EXPECT_TRUE(std::filesystem::exists(scratch / "out/run-6/report.html"));

  scratch.write("out/run-5/notes.txt", "mine");
  ASSERT_EQ(sweep_escape(scratch, {"--vary", "Dynamics/Temperature=0.25|0.5", "--vary", "h=1|2",
                                   "--together", "--overwrite"})
                .status,
            0);
  EXPECT_EQ(csv_rows(scratch / "out/sweep.csv", {{"quantity", "mean_exit_time"}}).size(), 2U);
  EXPECT_TRUE(std::filesystem::exists(scratch / "out/run-2/results.csv"));
  EXPECT_FALSE(std::filesystem::exists(scratch / "out/run-6"));
  EXPECT_FALSE(std::filesystem::exists(scratch / "out/run-5/results.csv"));
  EXPECT_EQ(read_text_file(scratch / "out/run-5/notes.txt"), "mine");
}

TEST(Sweep, OneFailingRunDoesNotLoseTheOthers) {
  const Scratch scratch;
  const ProgramRun run = sweep_escape(scratch, {"--vary", "Dynamics/Temperature==<b>|-1|1"});
  EXPECT_EQ(run.status, 3) << run.output;
  const auto failed = csv_rows(scratch / "out/sweep.csv", {{"status", "failed"}});
  ASSERT_EQ(failed.size(), 2U);
  EXPECT_EQ(failed[0].at("Dynamics/Temperature"), "'=<b>");
  EXPECT_EQ(failed[1].at("Dynamics/Temperature"), "-1");
  EXPECT_EQ(csv_rows(scratch / "out/sweep.csv", {{"quantity", "mean_exit_time"}, {"status", "ok"}})
                .size(),
            1U);
  EXPECT_EQ(read_text_file(scratch / "out/report.html").find("<b>"), std::string::npos);
}

TEST(Sweep, BadInputWritesNothing) {
  const Scratch scratch;
  const std::vector<std::pair<std::vector<std::string>, std::string>> mistakes{
      {{}, "needs --vary"},
      {{"--vary", "Dynamics/Temperatur=1|2"}, "did you mean 'Dynamics/Temperature'"},
      {{"--vary", "Dynamics/Temperature=-1|-2"}, "negative"},
      {{"--vary", "h=1|2", "--vary", "k=1", "--together"}, "one length"}};
  for (const auto &[arguments, advice] : mistakes) {
    const ProgramRun run = sweep_escape(scratch, arguments);
    EXPECT_EQ(run.status, 2);
    EXPECT_NE(run.output.find(advice), std::string::npos) << run.output;
    EXPECT_FALSE(std::filesystem::exists(scratch / "out"));
  }
}

} // namespace
} // namespace rhoflow::testing
