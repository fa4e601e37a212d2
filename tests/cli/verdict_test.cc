#include "solvers/studies/findings.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

namespace rhoflow::testing {
namespace {

/// Returns what it is given, for a request of the quantity `a` at t = 1 and 2.
class GivenResults : public Study {
public:
  explicit GivenResults(std::vector<Estimate> estimates) : estimates(std::move(estimates)) {}

  Kinds kind() const override { return fokker_planck; }
  Description describe() const override { return {}; }
  Request request() const override { return {{1, 2}, {"a"}, true}; }
  Results solve(Observer & /*observer*/) const override { return {estimates}; }
  Results cross_check(Observer & /*observer*/) const override { return {}; }

private:
  std::vector<Estimate> estimates;
};

Verdict verdict_on(std::vector<Estimate> estimates) {
  Observer silent;
  return solve_and_check(GivenResults(std::move(estimates)), silent).verdict;
}

TEST(Verdict, CountsOnlyWhatTheParticlesCouldHaveFoundWrong) {
  const auto row = [](double value, double sampled, double error) {
    return Comparison{{"a", 1, value, 1e-12, 1e-11}, Estimate{"a", 1, sampled, error}};
  };
  std::vector<Comparison> rows{
      {{"gap", 1, 3, 0, 1e-6}, {}}, row(1e-9, 0, 1e-5), row(1, 1, 0), row(1, 1 - 1e-8, 1e-5)};
  const std::string rest =
      " Not checked: 1 skipped, 1 too small for their error, 2 true by construction.";
  EXPECT_EQ(judge(rows, {}).line, "Tolerance met. The particles checked 0 of 4 results." + rest);
  rows.push_back(row(2, 2.02, 0.01));
  EXPECT_EQ(judge(rows, {}).line, "Tolerance met. The particles agree on the 1 of 5 results that "
                                  "they checked, within 2.0 times their error." +
                                      rest);
  rows.push_back(row(1e-9, 1e-3, 1e-5));
  EXPECT_FALSE(judge(rows, {}).trusted);
}

TEST(Verdict, NoInvalidErrorAndNoMissingResultPasses) {
  const Estimate first{"a", 1, 5, 0, 1e-6};
  EXPECT_EQ(verdict_on({first, {"a", 2, 5, 0, 1e-6}}).line,
            "Tolerance met. The particles checked 0 of 2 results. Not checked: 2 skipped.");
  std::vector<std::vector<Estimate>> faulty{
      {}, {first}, {first, {"b", 2, 5, 0, 1e-6}}, {first, {"a", 2, infinity, 0, 1e-6}}};
  for (const double error : {std::nan(""), -1.0, infinity})
    for (const auto allowed : std::array<std::optional<double>, 3>{1e-6, infinity, std::nullopt})
      faulty.push_back({first, {"a", 2, 5, error, allowed}});
  for (const std::vector<Estimate> &estimates : faulty) {
    const Verdict verdict = verdict_on(estimates);
    EXPECT_FALSE(verdict.trusted) << verdict.line;
    EXPECT_TRUE(verdict.line.starts_with("Tolerance missed")) << verdict.line;
  }
}

TEST(Verdict, ChainsThatHaveNotMixedEndWithThreeAlsoQuietlyAndInASweep) {
  const Scratch scratch;
  scratch.write("wells.prm", R"(set Problem = sampling
set Constants = height = 20
subsection Domain
  set Variables = a, b, c, d
end
subsection Dynamics
  set Potential = height*(a^2 - 1)^2 + a + (b^2 + c^2 + d^2)/2
end
subsection Particles
  set Count = 32
  set Steps = 5000
end
)");
  for (const std::vector<std::string> &words :
       {std::vector<std::string>{"run", "wells.prm", "--quiet", "--output", "one"},
        {"sweep", "wells.prm", "--quiet", "--vary", "height=1|20", "--output", "two"}}) {
    const ProgramRun run = scratch.run(words);
    EXPECT_EQ(run.status, 3);
    EXPECT_TRUE(run.output.contains("have not mixed")) << run.output;
    EXPECT_EQ(run.output.contains("1 of 2 runs done"), words[0] == "sweep") << run.output;
  }
}

} // namespace
} // namespace rhoflow::testing
