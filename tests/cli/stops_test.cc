// RHOFLOW_STOPS sets how many random stops of each kind each command gets.

#include "solvers/studies/stopwatch.h"
#include "tests/support/csv_rows.h"
#include "tests/support/folders.h"

#include <csignal>
#include <format>
#include <random>

namespace rhoflow::testing {
namespace {

namespace fs = std::filesystem;

struct StoppedCommand {
  std::string name;
  Words words;
  std::string table;

  friend void PrintTo(const StoppedCommand &one, std::ostream *out) { *out << one.name; }
};

Words stopped_after(double seconds, const std::string &way) {
  return way == "pipe" ? in_shell(std::format(R"("$@" | sleep {:.4f})", seconds))
                       : Words{"timeout", "--signal", way, std::format("{:.4f}", seconds)};
}

std::vector<CsvRow> rows_without_timings(const fs::path &table) {
  std::vector<CsvRow> rows = csv_rows(table, {});
  for (CsvRow &row : rows)
    row.erase("seconds");
  return rows;
}

class RandomStops : public ::testing::TestWithParam<StoppedCommand> {};

TEST_P(RandomStops, ResumeToTheUnbrokenResultAndLoseNothing) {
  const Scratch scratch;
  scratch.write("a.prm", quick_problem);
  const Words command =
      GetParam().words + Words{"a.prm", "--threads", "1", "--checkpoint-every", "0.01"};
  const Stopwatch stopwatch;
  ASSERT_EQ(scratch.run(command + Words{"--output", "unbroken"}).status, 0);
  const double seconds = stopwatch.seconds();
  const auto unbroken = rows_without_timings(scratch / "unbroken" / GetParam().table);
  ASSERT_FALSE(unbroken.empty());
  // The usual folder holds the results of another problem.
  ASSERT_EQ(scratch.run(command + Words{"--set", "Dynamics/Temperature=2"}).status, 0);
  const auto earlier = contents_of(scratch / "output/a");

  const char *const count = std::getenv("RHOFLOW_STOPS");
  std::mt19937 random(15);
  for (const std::string way : {"TERM", "HUP", "KILL", "pipe"})
    for (int stop = 0; stop < (count ? std::stoi(count) : 1); ++stop) {
      const double moment = seconds * std::uniform_real_distribution(0.05, 1.0)(random);
      SCOPED_TRACE(std::format("{} after {} s", way, moment));
      // Every other run replaces results, in place of taking a new folder.
      const bool overwrites = random() % 2 == 0;
      const Words place = overwrites ? Words{"--output", "output/a-2", "--overwrite"} : Words{};
      if (overwrites)
        fs::copy(scratch / "output/a", scratch / "output/a-2", fs::copy_options::recursive);
      scratch.run(command + place, stopped_after(moment, way));
      const ProgramRun resumed = scratch.run(command + place + Words{"--resume"});
      ASSERT_EQ(resumed.status, 0) << resumed.output;
      EXPECT_EQ(rows_without_timings(scratch / "output/a-2" / GetParam().table), unbroken);
      EXPECT_EQ(contents_of(scratch / "output/a-2").size(), earlier.size()) << resumed.output;
      EXPECT_EQ(contents_of(scratch / "output/a"), earlier);
      EXPECT_FALSE(fs::exists(scratch / "output/a-3"));
      fs::remove_all(scratch / "output/a-2");
    }
}

INSTANTIATE_TEST_SUITE_P(
    , RandomStops,
    ::testing::Values(
        StoppedCommand{"Run", {"run", "--set", "Particles/Count=20000"}, "results.csv"},
        StoppedCommand{
            "Sweep", {"sweep", "--vary", "a=1|2|3", "--set", "Particles/Count=2000"}, "sweep.csv"},
        StoppedCommand{
            "Study", {"converge", "--set", "Convergence/Values=8, 16, 32, 64"}, "convergence.csv"}),
    [](const auto &one) { return one.param.name; });

const Words endless_chains =
    ProgramCase{"", "langevin_double_well", {"Particles/Count=64", "Particles/Steps=2e9"}}
        .arguments("out", {"--threads", "1"});

/// Runs `script` once the program has made its folder. $! is the program.
Words once_under_way(const std::string &before, const std::string &script) {
  return in_shell(
      before +
      R"( "$@" & while kill -0 $! && [ ! -e out/checkpoint/checkpoint.prm ]; do sleep 0.02; done; sleep 0.5; )" +
      script + "; wait $!");
}

TEST(Stops, SignalsThatComeTwiceWriteACheckpoint) {
  for (const std::string signal : {"TERM", "HUP", "INT", "PIPE"}) {
    const Scratch scratch;
    const ProgramRun run =
        scratch.run(endless_chains,
                    once_under_way("env --default-signal",
                                   std::format("kill -{0} $!; sleep 0.01; kill -{0} $!", signal)));
    EXPECT_EQ(run.status, 1) << signal;
    EXPECT_TRUE(fs::exists(scratch / "out/checkpoint/checkpoint-0.latest")) << signal << run.output;
  }
}

TEST(Stops, UnderNohupAHangUpIsIgnored) {
  const Scratch scratch;
  const ProgramRun run = scratch.run(
      endless_chains, once_under_way("nohup", "kill -HUP $!; sleep 0.5; kill -KILL $!"));
  EXPECT_EQ(run.status, 128 + SIGKILL) << run.output;
}

} // namespace
} // namespace rhoflow::testing
