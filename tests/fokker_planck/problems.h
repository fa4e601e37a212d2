#pragma once

#include "solvers/fokker_planck/solver.h"
#include "solvers/io/read_fokker_planck.h"
#include "solvers/io/text.h"
#include "solvers/numerics/parallel.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

namespace rhoflow::testing {

/// The problem that these assignments define. A key needs no section.
inline FokkerPlanckProblem problem_with(const std::vector<std::string> &assignments) {
  set_n_threads(0);
  const Scratch scratch;
  ParameterFile file(
      scratch.write("problem.prm", "set Problem = fokker-planck\nset Output times = inf\n"));
  file.override_with("Domain/Variables=x");
  for (const std::string &assignment : assignments) {
    const std::string name = assignment.substr(0, assignment.find('='));
    const auto key = std::ranges::find_if(keys::all(), [&](const Key &one) {
      return (one.kinds & fokker_planck) != 0 &&
             (one.path == name || one.path.ends_with("/" + name));
    });
    file.override_with(std::string(key->path) + assignment.substr(name.size()));
  }
  return read_fokker_planck(file);
}

inline Results solve_with(const std::vector<std::string> &assignments, Observer &&observer = {}) {
  const FokkerPlanckProblem problem = problem_with(assignments);
  survey_fokker_planck(problem);
  return solve_fokker_planck(problem, observer);
}

/// Whether a result met its tolerance, and lies within its error estimate of the exact value.
inline ::testing::AssertionResult is_right(const Results &results, const std::string &quantity,
                                           double time, double exact) {
  const Estimate *const found = results.find(quantity, time);
  if (!found || results.shortfall)
    return ::testing::AssertionFailure() << results.shortfall.value_or("missing");
  if (found->meets_tolerance() &&
      std::abs(found->value - exact) <= found->error + 1e-14 * std::abs(exact))
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << "off by " << found->value - exact << ", with an estimate of " << found->error << " and "
         << *found->allowed << " allowed";
}

} // namespace rhoflow::testing
