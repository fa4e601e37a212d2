#include "solvers/io/parameter_file.h"
#include "solvers/library/rhoflow.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

namespace rhoflow::testing {
namespace {

namespace fs = std::filesystem;

/// Those with expected values run as reference cases, and those whose data must be downloaded
/// cannot run.
std::vector<std::string> other_shipped_files() {
  std::vector<std::string> names;
  for (const fs::path &path : fs::directory_iterator(source_path("parameters"))) {
    const std::string name = path.stem();
    if (path.extension() != ".prm" ||
        fs::exists(source_path("tests/cases/" + name + ".expected.csv")))
      continue;
    if (const ParameterFile file(path);
        !file.has(keys::training_file) || fs::exists(file.path(keys::training_file)))
      names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

class ShippedFile : public ::testing::TestWithParam<std::string> {};

TEST_P(ShippedFile, MeetsItsToleranceAndAgreesWithParticles) {
  const fs::path path = source_path("parameters/" + GetParam() + ".prm");
  Problem problem(path);
  // A smaller cross-check than the default, which always takes a few seconds.
  if (const std::string kind = ParameterFile(path).text(keys::problem); kind == "fokker-planck")
    problem.set("Particles/Count", 2048);
  else if (kind == "mean-field")
    problem.set("Particles/Count", 32).set("Particles/Width", 128);
  const Scratch scratch;
  const Answer answer = problem.run(scratch / "out");
  EXPECT_TRUE(answer.is_trusted) << answer.verdict;
  EXPECT_FALSE(fs::is_empty(scratch / "out/plots"));
}

INSTANTIATE_TEST_SUITE_P(All, ShippedFile, ::testing::ValuesIn(other_shipped_files()),
                         [](const auto &info) { return info.param; });

TEST(Library, RefusesABadProblemByItsKey) {
  Problem problem(source_path("parameters/well.prm"));
  EXPECT_THROW(problem.set("Dynamics/Potentail", "x"), BadProblem);
  const Problem before = problem;
  try {
    problem.set("Dynamics/Temperature", -1).solve();
    FAIL();
  } catch (const BadProblem &error) {
    EXPECT_NE(std::string(error.what()).find("Dynamics/Temperature: "), std::string::npos);
  }
  EXPECT_NE(before.describe().find("0.5"), std::string::npos);
}

} // namespace
} // namespace rhoflow::testing
