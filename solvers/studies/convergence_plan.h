#pragma once

#include "solvers/studies/inner_run.h"

namespace rhoflow {

/// The runs of a convergence study, as changes to the parameter file.
struct ConvergencePlan {
  enum class Measured { solver, cross_check, sampler };

  struct Level {
    double value;
    Assignments changes;
    Assignments finer; ///< For the run to measure against, if this level is the last.
  };

  std::string parameter = {}; ///< What is refined, as the heading of its values.
  Measured measured = Measured::solver;
  Assignments held = {}; ///< In all runs.
  std::vector<Level> levels = {};
  bool has_given_values = false; ///< Otherwise a slow study may end early.
  unsigned n_seeds = 1;
  /// All runs have the same error from what is held, which drops out of their differences.
  bool shares_error = false;
  double tolerance = 0; ///< Of the finer run.
};

/// Follows the section Convergence, and chooses what it leaves open.
ConvergencePlan plan_convergence(const ParameterFile &file, Kinds kind);

} // namespace rhoflow
