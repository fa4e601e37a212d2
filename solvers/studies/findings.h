#pragma once

#include "solvers/studies/study.h"
#include "solvers/studies/verdict.h"

namespace rhoflow {

struct Findings {
  Results solved;
  Results sampled; ///< By the cross-check.
  std::vector<Comparison> rows = {};
  Verdict verdict = {};
};

/// All of a run but its files.
Findings solve_and_check(const Study &study, Observer &observer);

} // namespace rhoflow
