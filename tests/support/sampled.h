#pragma once

#include "solvers/studies/study.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

namespace rhoflow::testing {

using Assignments = std::vector<std::string>;

/// A sampling problem that has only these keys. Later assignments replace earlier ones.
inline Results sampled_with(const Assignments &usual, const Assignments &changes) {
  const Scratch scratch;
  ParameterFile file(scratch.write("case.prm", "set Problem = sampling\n"));
  for (const Assignments *list : {&usual, &changes})
    for (const std::string &assignment : *list)
      file.override_with(assignment);
  Observer silent;
  return read_study(file)->solve(silent);
}

inline Estimate last(const Results &results, const std::string &quantity) {
  const auto found = std::ranges::find_last(results.estimates, quantity, &Estimate::quantity);
  if (found.empty())
    throw std::runtime_error(quantity + " is missing");
  return found.front();
}

inline void expect_unbiased(const Results &results, const std::string &quantity, double exact,
                            double sharpness) {
  const Estimate estimate = last(results, quantity);
  EXPECT_NEAR(estimate.value, exact, 4 * estimate.error) << quantity;
  EXPECT_LT(estimate.error, sharpness) << quantity;
}

} // namespace rhoflow::testing
