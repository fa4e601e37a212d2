#include "solvers/io/text.h"
#include "solvers/io/values.h"
#include "solvers/studies/study.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

namespace rhoflow::testing {
namespace {

/// The message for parameters/sine_bumps.prm with these assignments.
std::string complaint(const std::vector<std::string> &assignments) {
  ParameterFile file(source_path("parameters/sine_bumps.prm"));
  try {
    for (const std::string &assignment : assignments)
      file.override_with(assignment);
    read_study(file);
  } catch (const InputError &error) {
    return file.located(error);
  }
  return "no error";
}

std::string reading_fault(const std::filesystem::path &path) {
  try {
    const ParameterFile file(path);
  } catch (const InputError &error) {
    return error.what();
  }
  return "no error";
}

void expect_words(const std::string &message, const std::string &words) {
  EXPECT_NE(message.find(words), std::string::npos) << message;
}

TEST(ParameterFile, ReadsFilesAsPeopleSaveThem) {
  const Scratch scratch;
  const ParameterFile clean(scratch.write(
      "clean.prm",
      "set Output times = 1,2\nsubsection Observables\n set Probes = 0, 1; 2, 3\nend\n"));
  scratch.write("sub folder/é.prm", "set   PROBES=0, 1; 2, 3");
  const ParameterFile untidy(scratch.write(
      "untidy.prm", "\xEF\xBB\xBF# A title\r\n\r\nSet\toutput\u00A0 Times = 1,\\\r\n  2 # late\r\n"
                    "Subsection observables\r\ninclude \"sub folder/é.prm\"\r\nEND"));
  const ParameterFile json(scratch.write(
      "same.json", R"({"Output times": "1,2", "Observables": {"Probes": [[0, 1], [2, 3]]}})"));
  EXPECT_EQ(untidy.record(all_kinds), clean.record(all_kinds));
  EXPECT_EQ(json.record(all_kinds), clean.record(all_kinds));
  EXPECT_EQ(ParameterFile(scratch.write("again.prm", clean.record(all_kinds))).record(all_kinds),
            clean.record(all_kinds));
}

TEST(ParameterFile, NamesTheLineOfAFault) {
  const Scratch scratch;
  expect_words(reading_fault(scratch.write("a.prm", "\nset Tolerence = 1")),
               "a.prm, line 2: unknown key 'Tolerence'; did you mean 'Tolerance'?");
  expect_words(reading_fault(scratch.write("a.prm", "set Unit = x")),
               "did you mean 'Network/Unit'?");
  expect_words(reading_fault(scratch.write("a.prm", "Tolerance = 1")),
               "a.prm, line 1: cannot read");
  expect_words(reading_fault(scratch.write("a.prm", "subsection Domain")), "has no 'end'");
  expect_words(reading_fault(scratch.write("a.prm", "include a.prm")), "includes itself");
  expect_words(reading_fault(scratch.write("a.json", "{\n\"Tolerance\": }")), "line 2");
}

TEST(Values, RangesOfTimesHitTheTypedNumbers) {
  const Scratch scratch;
  const ParameterFile file(scratch.write("a.prm",
                                         "set Constants = a = 2, b = max(a, 1)^2\n"
                                         "set Output times = 0:0.1:0.3, 0.3:0.7:1, b, inf"));
  EXPECT_EQ(Values(file).output_times(), (std::vector<double>{0, 0.1, 0.2, 0.3, 1, 4, infinity}));
}

TEST(MeanFieldInput, FaultsNameTheKeyAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> faults{
      {"Network/Unit=exp(-(x - z)^2)", "Network/Unit: column 11: unknown name 'z'"},
      {"Network/Unit=c*tanh(x - y)", "Network/Unit: leave out c"},
      {"Network/Unit=sign(x - y)", "Network/Unit: the unit jumps"},
      {"Network/Unit=log(x - y)", "Network/Unit: the formula is undefined"},
      {"Network/Target=sqrt(x)", "Network/Target: the formula is undefined"},
      {"Network/Input density=x", "Network/Input density: the formula is -"},
      {"Network/Input upper corner=-2", "Network/Input upper corner: for x, -2 is not above"},
      {"Network/Data file=a.csv", "Network/Target: the Data file already gives"},
      {"Initial density/Formula=exp(-y^2)", "Formula: the formula does not decay along variable 2"},
      {"Initial density/Formula=exp(-y^2)/(1 + c^2)", "Formula: its tails are too heavy"},
      {"Domain/Variables=a, b, d, c", "Domain/Variables: mean-field takes two or three"},
      {"Domain/Lower corner=-1, -1", "Domain/Lower corner: training has no walls"},
      {"Domain/Periodic=y", "Domain/Periodic: y needs a finite"},
      {"Dynamics/Potential=y^2", "Dynamics/Potential: this key belongs to another kind"},
      {"Observables/Averages=loss: c", "the name 'loss' is taken"},
      {"Observables/Probes=0, 1", "Observables/Probes: expected 1 number"},
      {"Output times=2, 1", "Output times: times increase"},
      {"Output times=0:1e-9:1", "Output times: more than 100000 times"},
      {"Tolerance=0", "Tolerance: expected a positive number"},
      {"Discretization/Scheme=gd", "did you mean 'dg'?"}};
  for (const auto &[assignment, words] : faults) {
    expect_words(complaint({assignment}), words);
    expect_words(complaint({assignment}), "sine_bumps.prm");
  }
}

TEST(Documentation, TheParameterPageIsCurrent) {
  expect_words(read_text_file(source_path("docs/parameters.md")),
               "```\n" + parameter_reference() + "```\n");
}

} // namespace
} // namespace rhoflow::testing
