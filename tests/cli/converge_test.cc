#include "tests/support/csv_rows.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

#include <cmath>

namespace rhoflow::testing {
namespace {

class Converge : public ::testing::Test {
protected:
  ProgramRun study(const std::string &file, const std::vector<std::string> &assignments) const {
    std::vector<std::string> words{"converge", source_path(file), "--output", "out", "--overwrite"};
    for (const std::string &one : assignments)
      words.insert(words.end(), {"--set", one});
    return scratch.run(words);
  }

  std::vector<double> column(const std::string &name, const std::string &quantity,
                             const std::string &time) const {
    std::vector<double> numbers;
    for (CsvRow &row :
         csv_rows(scratch / "out/convergence.csv", {{"quantity", quantity}, {"time", time}}))
      numbers.push_back(row[name].empty() ? std::nan("") : std::stod(row[name]));
    if (numbers.empty())
      throw std::runtime_error("no rows for " + quantity);
    return numbers;
  }

  /// From the first level to the last.
  double overall_order(const std::string &parameter, const std::string &quantity,
                       const std::string &time) const {
    const auto errors = column("error", quantity, time);
    const auto values = column(parameter, quantity, time);
    return std::log(errors.front() / errors.back()) /
           std::abs(std::log(values.back() / values.front()));
  }

  Scratch scratch;
};

TEST_F(Converge, CubicElementsHaveOrderFourOnTheDoubleWell) {
  const ProgramRun run = study("parameters/double_well.prm", {"Discretization/Degree=3"});
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_NEAR(column("order", "density_L2", "0.5").back(), 4, 0.1);
  const std::string_view verdict = split_lines(run.output).back();
  EXPECT_NEAR(std::stod(std::string(verdict.substr(verdict.find_first_of("0123456789")))), 4, 0.15)
      << verdict;
  EXPECT_NE(read_text_file(scratch / "out/convergence.tex").find("density\\_L2"),
            std::string::npos);
  EXPECT_NE(read_text_file(scratch / "out/plots/convergence_density.svg").find("order 4"),
            std::string::npos);
}

TEST_F(Converge, AnExactSolutionAndAFinerRunGiveTheSameErrors) {
  const std::vector<std::string> linear{"Dynamics/Potential=(x^2 + y^2)/2",
                                        "Domain/Lower corner=",
                                        "Domain/Upper corner=",
                                        "Initial density/Formula=exp(-((x - 1)^2 + y^2)/2)",
                                        "Output times=1",
                                        "Observables/Averages=mean: x",
                                        "Observables/Eigenvalues=0",
                                        "Discretization/Degree=2",
                                        "Convergence/Values=8, 16, 32"};
  ASSERT_EQ(study("parameters/lasso_2d.prm", linear).status, 0);
  const auto against_finer = column("error", "density_L2", "1");

  auto with_exact = linear;
  with_exact.insert(with_exact.end(), {"Convergence/Exact density=exp(-((x - exp(-t))^2 + y^2)/2)",
                                       "Convergence/Exact values=velocity_x: -exp(-t)"});
  const ProgramRun run = study("parameters/lasso_2d.prm", with_exact);
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_NEAR(column("error", "density_L2", "1").back() / against_finer.back(), 1, 0.02);
  EXPECT_NEAR(column("order", "density_L2", "1").back(), 3, 0.15);
  EXPECT_NEAR(column("reference", "mean", "1").back(), std::exp(-1), 1e-8);
  EXPECT_DOUBLE_EQ(column("reference", "velocity_x", "1").back(), -std::exp(-1));

  with_exact.emplace_back("Convergence/Exact density=exp(-(x^2 + y^2)/2)");
  const ProgramRun wrong = study("parameters/lasso_2d.prm", with_exact);
  EXPECT_EQ(wrong.status, 3);
  EXPECT_TRUE(wrong.output.ends_with("The errors do not fall.\n")) << wrong.output;
}

TEST_F(Converge, ErrorsFallExponentiallyWithTheDegree) {
  ASSERT_EQ(study("parameters/double_well.prm",
                  {"Convergence/Refine=degree", "Convergence/Values=2, 4, 6, 8"})
                .status,
            0);
  const auto errors = column("error", "density_L2", "2");
  for (std::size_t i = 1; i < errors.size(); ++i)
    EXPECT_LT(errors[i], errors[i - 1] / 10);
}

TEST_F(Converge, TheMeanFieldSchemeHasItsOrdersInSpaceAndTime) {
  const std::string file = "parameters/sine_bumps_early.prm";
  ASSERT_EQ(study(file, {"Output times=0.5", "Convergence/Values=24, 48"}).status, 0);
  EXPECT_NEAR(column("order", "density_L2", "0.5").back(), 4, 0.6);
  ASSERT_EQ(study(file, {"Output times=0.5", "Convergence/Refine=time step"}).status, 0);
  EXPECT_NEAR(overall_order("time_step", "density_L2", "0.5"), 4, 0.4);
}

TEST_F(Converge, TheVariationalSchemesHaveOrderOne) {
  const std::string file = "parameters/double_well.prm";
  ASSERT_EQ(study(file, {"Discretization/Scheme=interface control", "Output times=2"}).status, 0);
  EXPECT_NEAR(overall_order("control_penalty", "density_L2", "2"), 1, 0.05);
  // These meshes are nested, so Gauss points of one lie on the vertices of the other.
  ASSERT_EQ(study(file, {"Discretization/Scheme=jko", "Output times=0.5", "Tolerance=1e-5",
                         "Convergence/Values=1/32, 1/128"})
                .status,
            0);
  EXPECT_NEAR(overall_order("time_step", "density_max", "0.5"), 1, 0.1);
}

TEST_F(Converge, MonteCarloErrorsHaveOrderOneHalf) {
  // The root mean square over n seeds is off by about 1 / sqrt(2 n).
  ASSERT_EQ(study("parameters/sine_bumps_early.prm",
                  {"Output times=0.5", "Convergence/Refine=particles", "Convergence/Values=4, 256",
                   "Convergence/Seeds=12"})
                .status,
            0);
  EXPECT_NEAR(overall_order("width", "output_2", "0.5"), 0.5, 0.21);
  ASSERT_EQ(study("parameters/langevin_double_well.prm",
                  {"Particles/Method=mala", "Particles/Step size=1", "Particles/Steps=1000",
                   "Convergence/Values=1000, 64000", "Convergence/Seeds=12"})
                .status,
            0);
  EXPECT_NEAR(overall_order("steps", "wasserstein", "inf"), 0.5, 0.21);
}

TEST_F(Converge, AFailingLevelLosesNothingElse) {
  const ProgramRun run = study("parameters/sine_bumps_early.prm",
                               {"Output times=0.5", "Convergence/Values=16, 24, 100000"});
  EXPECT_EQ(run.status, 3) << run.output;
  EXPECT_EQ(column("error", "loss", "0.5").size(), 2U);
}

TEST_F(Converge, BadInputNamesItsKeyAndWritesNothing) {
  for (const std::string mistake :
       {"Convergence/Refine=time step", "Convergence/Refine=control penalty",
        "Convergence/Values=8", "Convergence/Exact density=exp(-y^2)",
        "Convergence/Exact density=log(x)", "Convergence/Exact values=maen: 0"}) {
    const ProgramRun run =
        study("parameters/double_well.prm", {"Convergence/Values=8, 16", mistake});
    EXPECT_EQ(run.status, 2) << mistake;
    EXPECT_NE(run.output.find(mistake.substr(0, mistake.find('=')) + ": "), std::string::npos)
        << run.output;
    EXPECT_FALSE(std::filesystem::exists(scratch / "out"));
  }
}

} // namespace
} // namespace rhoflow::testing
