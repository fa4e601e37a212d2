#pragma once

#include "solvers/studies/stopwatch.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>

namespace rhoflow::testing {

template <class Action>
double best_seconds(int n_repeats, const Action &action) {
  double best = HUGE_VAL;
  for (int i = 0; i < n_repeats; ++i) {
    const Stopwatch stopwatch;
    action();
    best = std::min(best, stopwatch.seconds());
  }
  return best;
}

inline int run_benchmark(void (*benchmark)()) {
  try {
    benchmark();
    return 0;
  } catch (const std::exception &error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}

} // namespace rhoflow::testing
