#include "tests/support/reference_case.h"

#include "solvers/io/text.h"
#include "solvers/numerics/parallel.h"
#include "solvers/studies/study.h"
#include "tests/support/files.h"

#include <format>

namespace rhoflow::testing {

std::vector<std::string> reference_case_faults(const std::string &name,
                                               const std::vector<std::string> &assignments) {
  set_n_threads(0);
  ParameterFile file(source_path("parameters/" + name + ".prm"));
  for (const std::string &assignment : assignments)
    file.override_with(assignment);
  const auto study = read_study(file);
  Observer silent;
  const Results solved = study->solve(silent);
  const Results sampled = study->cross_check(silent);

  std::vector<std::string> faults;
  if (solved.shortfall)
    faults.push_back(*solved.shortfall);
  const std::string table = read_text_file(source_path("tests/cases/" + name + ".expected.csv"));
  const auto lines = split_lines(table);
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const auto cells = split_list(line, ',');
    const double time = std::stod(cells[1]);
    const double expected = std::stod(cells[2]);
    const double allowed = std::stod(cells[3]);
    const auto complain = [&](std::string_view source, const Estimate &got) {
      faults.push_back(std::format("{}: {} gave {} +- {}", line, source, got.value, got.error));
    };
    const Estimate *const got = solved.find(cells[0], time);
    if (!got) {
      faults.push_back(std::format("{}: missing", line));
      continue;
    }
    // Half of `allowed` is left for the error of the expected value itself.
    const double miss = std::abs(got->value - expected);
    if (!(miss <= allowed && got->meets_tolerance() && miss <= 3 * got->error + allowed / 2))
      complain("the solver", *got);
    if (const Estimate *const check = sampled.find(cells[0], time))
      if (!(std::abs(check->value - expected) <= 5 * check->error + allowed))
        complain("the particles", *check);
  }
  return faults;
}

} // namespace rhoflow::testing
