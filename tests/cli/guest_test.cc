// The library leaves its host as it was, and does not depend on the host's settings.

#include "solvers/library/rhoflow.h"
#include "solvers/numerics/open_blas.h"
#include "tests/support/folders.h"

#include <tbb/global_control.h>

#include <clocale>
#include <cmath>

extern "C" {
int openblas_get_num_threads();
void openblas_set_num_threads(int);
void gotoblas_dynamic_init();
void gotoblas_dynamic_quit();
}

namespace rhoflow::testing {
namespace {

struct GermanNumbers : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return "\3"; }
};

TEST(Guest, ALocaleChangesNoNumber) {
  const Scratch scratch;
  Problem problem(scratch.write("a.prm", quick_problem));
  problem.set("Output times", "1.5:1:3.5").set("Particles/Count", 2000).set_threads(1);
  Problem on_mesh(source_path("parameters/two_rooms.prm"));
  const std::string description = on_mesh.describe();
  problem.run(scratch / "plain");

  // A locale of its own, since few machines have the German one. localedef warns of what it lacks.
  scratch.write(
      "comma.def",
      "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3;3\nEND LC_NUMERIC\n");
  scratch.run({}, in_shell("localedef -c -i comma.def ./comma"));
  setenv("LOCPATH", (scratch / "").c_str(), 1);
  std::locale::global(std::locale(std::locale::classic(), new GermanNumbers));
  EXPECT_NE(std::setlocale(LC_NUMERIC, "comma"), nullptr);
  const Answer answer = problem.run(scratch / "german");
  EXPECT_EQ(on_mesh.describe(), description);
  EXPECT_STREQ(std::localeconv()->decimal_point, ",");
  std::locale::global(std::locale::classic());
  unsetenv("LOCPATH");

  for (const double time : {1.5, 2.5, 3.5})
    EXPECT_NEAR(answer.at("mean", time).value, std::exp(-time), 1e-5);
  const auto german = contents_of(scratch / "german");
  for (const auto &[name, bytes] : contents_of(scratch / "plain"))
    EXPECT_TRUE(german.at(name) == bytes || name == "log.txt" || name == ".rhoflow-files") << name;
}

TEST(Guest, TheLimitsOnThreadsStay) {
  const Scratch scratch;
  const auto tbb_limit = [] {
    return tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism);
  };
  const std::size_t before = tbb_limit();
  openblas_set_num_threads(2);
  Problem problem(scratch.write("a.prm", quick_problem));
  EXPECT_TRUE(problem.set_threads(1).solve().is_trusted);
  EXPECT_THROW(problem.set("Dynamics/Temperature", -1).solve(), BadProblem);
  EXPECT_EQ(tbb_limit(), before);
  EXPECT_EQ(openblas_get_num_threads(), 2);
  openblas_set_num_threads(1);
}

/// Else the host's copy of a template, compiled with other flags, would take the place of ours.
TEST(Guest, OnlyThePublicHeaderIsExported) {
  const Scratch scratch;
  const ProgramRun symbols = scratch.run(
      {},
      in_shell(R"sh(nm --dynamic --defined-only --demangle "$(dirname "$1")/librhoflow.so")sh"));
  ASSERT_EQ(symbols.status, 0) << symbols.output;
  EXPECT_TRUE(symbols.output.contains("rhoflow::Problem::solve"));
  for (const std::string_view line : split_lines(symbols.output))
    EXPECT_TRUE(line.contains(" rhoflow::Problem::") || line.contains(" rhoflow::Answer::") ||
                line.contains("rhoflow::BadProblem"))
        << line;
}

TEST(Blas, AProcessorThatIsTakenForAPrescottGetsItsOwnKernels) {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("x86-64-v3"))
    GTEST_SKIP();
  const char *const given = std::getenv("OPENBLAS_CORETYPE");
  const std::string of_user = given ? given : "";
  const auto choose = [](const std::string &name) {
    name.empty() ? unsetenv("OPENBLAS_CORETYPE") : setenv("OPENBLAS_CORETYPE", name.c_str(), 1);
    gotoblas_dynamic_quit();
    gotoblas_dynamic_init();
  };
  choose("Prescott");
  correct_blas_kernels();
  EXPECT_EQ(blas_kernels(), "Prescott") << "the user's choice holds";
  unsetenv("OPENBLAS_CORETYPE");
  correct_blas_kernels();
  EXPECT_EQ(blas_kernels(), __builtin_cpu_supports("x86-64-v4") ? "SkylakeX" : "Haswell");
  choose(of_user);
#endif
}

} // namespace
} // namespace rhoflow::testing
