#pragma once

#include "solvers/problem/common.h"

#include <variant>

namespace rhoflow {

/// The target f and the law mu of the inputs, as formulas in the inputs.
struct TargetFunction {
  Formula target;
  Formula density = 1; ///< Not normalised.
  Box box;
};

/// Equally likely examples.
struct DataSet {
  Columns inputs;
  std::vector<double> targets;
};

enum class MeanFieldScheme { automatic, dg, characteristics };

/// Training of f(x) = mean of c phi(x, y) over units z = (y, c), in the limit of many units.
struct MeanFieldProblem {
  std::vector<std::string> variables; ///< The names of y, then of c.
  Box domain;                         ///< Bounded exactly along the periodic variables.
  Formula initial_density;            ///< In z; not normalised.

  std::vector<std::string> inputs;
  Formula unit; ///< In y, then x.
  std::variant<TargetFunction, DataSet> task;

  std::vector<double> output_times;
  Observables observables; ///< Averages are in z; probes are inputs.
  Tolerance tolerance{1e-4};

  MeanFieldScheme scheme = MeanFieldScheme::automatic;
  Discretization discretization;
  ParticleSettings particles;
  std::optional<std::uint64_t> width;

  unsigned dimension() const { return variables.size(); }
  unsigned n_unit_parameters() const { return dimension() - 1; }
  bool is_periodic(unsigned axis) const { return domain[axis].is_bounded(); }
};

} // namespace rhoflow
