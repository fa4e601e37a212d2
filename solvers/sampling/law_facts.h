#pragma once

#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"
#include "solvers/sampling/exact_law.h"
#include "solvers/sampling/moments.h"
#include "solvers/sampling/starting_points.h"

namespace rhoflow {

/// What is known of a typed potential's law before any chain has run. It refers to `target`.
struct LawFacts {
  LawFacts(const SamplingProblem &problem, const TypedPotential &target,
           const StartingPoints &start, Observer &observer);

  Separation separation;
  std::vector<Divergence> divergences;  ///< For each average.
  std::optional<std::string> shortfall; ///< Names an average that diverges.
  std::optional<ExactLaw> law;          ///< In up to three variables.
  /// Otherwise the Wasserstein distance to it is infinite.
  bool has_first_moments = true;
  /// exact_NAME at time 0: from `law`, and for averages of one variable that is independent of the
  /// others.
  Results exact;
};

} // namespace rhoflow
