#include "solvers/io/parameter_file.h"
#include "solvers/studies/convergence_keys.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

namespace rhoflow::testing {
namespace {

TEST(CommandLine, ParametersPrintsAValidFileOfDefaults) {
  const Scratch scratch;
  const ProgramRun run = scratch.run({"parameters"});
  ASSERT_EQ(run.status, 0);
  const ParameterFile file(scratch.write("all.prm", run.output));
  for (const Key &key : keys::all())
    EXPECT_FALSE(file.has(key)) << key.path;
}

TEST(CommandLine, MistakesExitWithTwoAndAdvice) {
  const Scratch scratch;
  const std::vector<std::pair<std::vector<std::string>, std::string>> mistakes{
      {{"chek", "a.prm"}, "did you mean 'check'"},
      {{"a.prm", "--overwite"}, "did you mean '--overwrite'"},
      {{"a.prm", "--threads", "0"}, "--threads"},
      {{"a.prm"}, "cannot read a.prm"}};
  for (const auto &[arguments, advice] : mistakes) {
    const ProgramRun run = scratch.run(arguments);
    EXPECT_EQ(run.status, 2);
    EXPECT_NE(run.output.find(advice), std::string::npos) << run.output;
  }
}

} // namespace
} // namespace rhoflow::testing
