#include "solvers/io/text.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

#include <cmath>
#include <format>
#include <map>

namespace rhoflow::testing {
namespace {

/// Small sound problems, as assignments between bars.
const std::string well = "Problem=fokker-planck|Output times=1|Domain/Variables=x|"
                         "Dynamics/Potential=x^2|Initial density/Formula=exp(-x^2)|";
const std::string line = well + "Dynamics/Temperature=1|";
const std::string plane = well + "Domain/Variables=x, y|Initial density/Formula=exp(-x^2 - y^2)|";
const std::string disc = plane + "Dynamics/Temperature=1|Domain/Mesh file=" +
                         source_path("meshes/samples/disc.msh").string() + "|";
const std::string network = "Problem=mean-field|Output times=1|Domain/Variables=y, c|"
                            "Network/Unit=exp(-(x - y)^2)|Network/Inputs=x|"
                            "Initial density/Formula=exp(-y^2 - c^2)|";
const std::string training = network + "Network/Target=sin(x)|Network/Input lower corner=-1|"
                                       "Network/Input upper corner=1|";
const std::string chains = "Problem=sampling|Domain/Variables=x|Dynamics/Potential=x^2|";

ProgramRun run_assigning(const Scratch &scratch, const std::string &command,
                         const std::string &assignments) {
  std::vector<std::string> arguments{command, scratch.write("mon problème.prm", "")};
  for (std::size_t first = 0, last = 0; first < assignments.size(); first = last + 1) {
    last = std::min(assignments.find('|', first), assignments.size());
    arguments.insert(arguments.end(), {"--set", assignments.substr(first, last - first)});
  }
  return scratch.run(arguments);
}

std::string repeated(const std::string &pattern, int n, const std::string &separator) {
  std::string text;
  for (int i = 0; i < n; ++i)
    text += (i > 0 ? separator : "") + std::vformat(pattern, std::make_format_args(i));
  return text;
}

/// The last value and error of each quantity.
std::map<std::string, std::pair<double, double>> results_of(const std::string &assignments,
                                                            int status = 0) {
  const Scratch scratch;
  const ProgramRun run = run_assigning(scratch, "run", assignments);
  EXPECT_EQ(run.status, status) << run.output;
  const std::string table = read_text_file(scratch / "output/mon problème/results.csv");
  std::map<std::string, std::pair<double, double>> results;
  for (const std::string_view row : split_lines(table))
    if (const auto cells = split_list(row, ','); cells[0] != "quantity")
      results[cells[0]] = {std::stod(cells[2]), std::stod(cells[3])};
  return results;
}

TEST(BadInput, CheckNamesTheFileTheKeyAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {line + "Dynamics/Potentail=x", "did you mean 'Dynamics/Potential'?"},
      {line + "Network/Unit=x", "Unit: this key belongs to another kind of problem"},
      {line + "Domain/Variables=w, x, y, z", "Variables: fokker-planck takes up to three"},
      {line + "Dynamics/Temperature=0,5", "decimals take a point"},
      {line + "Dynamics/Potential=x²", "'²' is typography"},
      {line + "Dynamics/Potential=0/0", "Potential: '0/0' is undefined"},
      {line + "Dynamics/Potential=inf", "Potential: the formula is infinite"},
      {line + "Dynamics/Potential=x^2 + sqrt(x + 3)", "Potential: the formula is undefined at x"},
      {line + "Dynamics/Potential=x^2 + sqrt(0.5 - t)", "undefined at x"},
      {line + "Dynamics/Potential=1/x", "Potential: the formula has a pole at x = 0"},
      {line + "Dynamics/Potential=x^2 - abs(x - 0.3)^-1", "has a pole at x = 0.3"},
      {line + "Dynamics/Potential=tan(x)", "Potential: the formula has a pole"},
      {line + "Dynamics/Potential=x^2 + (x > 1)", "Potential: the potential jumps at (1)"},
      {line + "Dynamics/Potential=x^2 + abs(sin(5000*x))", "more than 2000 interfaces"},
      {line + "Dynamics/Force=log(x)", "Force: the formula is undefined"},
      {line + "Dynamics/Force=floor(2^20*t)/2^20", "switch more than 10000 times"},
      {line + "Observables/Averages=a: 1/x^2", "Averages: the formula has a pole at x = 0"},
      {line + "Initial density/Formula=x*exp(-x^2)", "Formula: the formula is -"},
      {line + "Initial density/Formula=0", "no mass"},
      {line + "Initial density/Formula=1", "does not decay"},
      {line + "Initial density/Formula=|Initial density/Point=5|Domain/Upper corner=1",
       "Point: the point lies outside"},
      {line + "Dynamics/Potential=-x^2|Output times=inf", "there is no stationary state"},
      {line + "Domain/Lower corner=log(t)", "Lower corner: the wall is not a finite number"},
      {line + "Domain/Lower corner=-sqrt(0.5 - t)|Domain/Upper corner=1",
       "Lower corner: the formula is undefined at t"},
      {line + "Domain/Lower corner=2*t|Domain/Upper corner=1", "the walls meet at t = 0.5"},
      {line + "Discretization/Time step=1e-12", "Time step: reaching t = 1"},
      {line + "Output times=0:1e-9:1", "more than 100000 times"},
      {line + "Observables/Probes=" + repeated("{}", 10'001, ";"), "Probes: the limit is 10000"},
      {line + "Output times=1:1:1e4|Observables/Probes=" + repeated("{}", 300, ";"),
       "may be at most 2000000"},
      {well + "Dynamics/Diffusion=-1", "Diffusion: at ("},
      {well + "Dynamics/Diffusion=0.5 - t", "the diffusion is negative when t ="},
      {plane + "Dynamics/Diffusion=1; x; x; 1", "not positive semi-definite"},
      {plane + "Dynamics/Diffusion=1; 0.5; 0; 1", "not symmetric"},
      {plane + "Dynamics/Temperature=1|Dynamics/Force=1/(x + y - 1); 0", "has a pole"},
      {plane + "Dynamics/Temperature=1|Discretization/Cells=1e6", "Cells: at degree"},
      {disc + "Initial density/Formula=x + 0.5", "a density is not negative"},
      {disc + "Dynamics/Potential=sqrt(0.99 - x)", "is undefined at"},
      {training + "Domain/Variables=a, b, y, c", "two or three variables"},
      {training + "Network/Unit=1/(x - y)", "Unit: the formula has a pole"},
      {training + "Network/Unit=x*sqrt(y + 3.5)", "Unit: the formula is undefined at y"},
      {training + "Network/Target=1/x", "Target: the formula has a pole at x = 0"},
      {training + "Network/Target=sqrt(x + 0.999)", "Target: the formula is undefined"},
      {training + "Network/Target=1e200*x", "beyond double precision"},
      {training + "Observables/Averages=a: log(c + 3.5)", "Averages: the formula is undefined"},
      {training + "Tolerance=1e-16", "Tolerance: in double precision"},
      {training + "Particles/Count=1e9", "Count: the limit for this problem"},
      {network + "Network/Data file=gap.csv|Network/Target column=f",
       "gap.csv, line 3, column 'f': the value is missing"},
      {network + "Network/Data file=huge.csv|Network/Target column=f", "limit of 1 GB"},
      {chains + "Dynamics/Potential=x - log(x)", "Potential: the formula is undefined at x"},
      {chains + "Dynamics/Potential=x^2 - 1/abs(x)", "has a pole at x = 0"},
      {chains + "Dynamics/Potential=x", "does not decay"},
      {chains + "Domain/Variables=" + repeated("x{}", 5001, ","), "Variables: the limit is 5000"}};
  const Scratch scratch;
  scratch.write("gap.csv", "x,f\n1,2\n3,\n");
  std::filesystem::resize_file(scratch.write("huge.csv", ""), 2'000'000'000);
  for (const auto &[assignments, cause] : cases) {
    const ProgramRun run = run_assigning(scratch, "check", assignments);
    EXPECT_EQ(run.status, 2) << cause;
    EXPECT_NE(run.output.find("mon problème.prm"), std::string::npos) << run.output;
    EXPECT_NE(run.output.find(cause), std::string::npos) << run.output;
  }
}

TEST(BadInput, SoundProblemsThatLookLikeItPass) {
  const std::vector<std::string> cases{
      line + "Dynamics/Potential=x^2 + sin(x)/x + (1 - cos(x))/x^2 + x/(exp(x) - 1)",
      line + "Dynamics/Potential=x^2 + if(x > 0, x^2*log(x), 0)",
      line + "Dynamics/Potential=x + 1/x - log(x)|Domain/Lower corner=0",
      line + "Observables/Averages=a: 1/sqrt(abs(x - 0.1))",
      line + "Domain/Lower corner=-sqrt(0.5 - t)|Domain/Upper corner=1|Output times=0.4",
      line + "Output times=1e-320:1e-320:3e-320",
      line + "Dynamics/Potential=\"x^2\"",
      disc + "Dynamics/Potential=sqrt(1.2 - x^2 - y^2)",
      training + "Network/Target=sqrt(x)|Network/Input density=x > 0",
      chains + "Dynamics/Potential=x^2 + 1/x^2",
      chains + "Dynamics/Potential=x^2 + exp(900*x)/(2 + exp(900*x))|Initial density/Point=0"};
  const Scratch scratch;
  for (const std::string &assignments : cases) {
    const ProgramRun run = run_assigning(scratch, "check", assignments);
    EXPECT_EQ(run.status, 0) << run.output;
  }
}

TEST(BadInput, AStartMayBeNegativeOutsideTheMesh) {
  const auto results =
      results_of(disc + "Initial density/Formula=1 - x^2 - y^2|Output times=0|Tolerance=1e-4|"
                        "Observables/Averages=square: x^2 + y^2|Particles/Count=500");
  EXPECT_NEAR(results.at("square").first, 1.0 / 3, 1e-4);
}

TEST(Limits, AToleranceBelowRoundOffGivesTheBestResults) {
  const auto results =
      results_of(line + "Tolerance=1e-16|Observables/Averages=square: x^2|Particles/Count=0", 3);
  EXPECT_NEAR(results.at("square").first, 0.5, 1e-12);
}

TEST(Limits, FiveThousandVariablesAreSampled) {
  const auto results =
      results_of(chains + "Domain/Variables=" + repeated("x{}", 5000, ",") +
                 "|Dynamics/Potential=" + repeated("x{}^2", 5000, "+") +
                 "|Observables/Averages=square: x7^2|Particles/Count=8|"
                 "Particles/Method=ula|Particles/Step size=0.1|Particles/Steps=300");
  const auto [square, error] = results.at("square");
  EXPECT_NEAR(square, 0.5 / 0.9, 4 * error); // The variance of ula's own Gaussian.
}

TEST(Units, DoNotMatter) {
  for (const auto &[length, energy] : {std::pair{1e-7, 1e-21}, {1e7, 1e21}}) {
    const std::string units = std::format("Constants=L = {}, E = {}|", length, energy);
    const std::string quartic = units + "Dynamics/Potential=E*(x/L)^4|Dynamics/Temperature=E|"
                                        "Observables/Averages=square: x^2|";
    const double exact = length * length * std::tgamma(0.75) / std::tgamma(0.25);
    const auto solved = results_of(well + quartic +
                                   "Initial density/Formula=exp(-(x/L)^2)|"
                                   "Output times=L^2/E, inf|Particles/Count=1000");
    EXPECT_NEAR(solved.at("square").first / exact, 1, 1e-6);
    const auto sampled = results_of(chains + quartic + "Particles/Steps=4000");
    EXPECT_NEAR(sampled.at("square").first / exact, 1, 0.01);

    const auto trained = results_of(
        network + units +
        "Network/Unit=E/L*exp(-((x - y)/L)^2)|Network/Target=E*sin(x/L)|Output times=(L/E)^2|"
        "Network/Input lower corner=-L|Network/Input upper corner=L|Particles/Count=16|"
        "Particles/Width=64|Initial density/Formula=exp(-(y^2 + c^2)/L^2)");
    static const double scaled_loss = results_of(training + "Particles/Count=0").at("loss").first;
    EXPECT_NEAR(trained.at("loss").first / (energy * energy), scaled_loss, 1e-4);
  }
}

} // namespace
} // namespace rhoflow::testing
