#pragma once

#include "solvers/problem/common.h"

#include <variant>

namespace rhoflow {

enum class WallKind { none, reflecting, absorbing, periodic };

struct Wall {
  WallKind kind = WallKind::none;
  Formula position; ///< Constant (infinite for `none`) or, in one dimension, a formula in t.
};

struct AxisWalls {
  Wall lower;
  Wall upper;
};

/// dX = (-grad potential + force) dt + sqrt(2 diffusion) dB, in the Ito sense.
/// In formulas, the variables come first and t has the number `dimension()`.
struct FokkerPlanckProblem {
  std::vector<std::string> variables;
  std::vector<AxisWalls> walls;
  std::variant<Formula, Point> start; ///< A formula is not normalised.

  Formula potential;
  std::vector<Formula> force;        ///< One for each variable; all zero if none was given.
  std::vector<Formula> diffusion;    ///< The full tensor, by rows.
  std::optional<double> temperature; ///< Set if `diffusion` is this constant times the identity.
  std::optional<double> period;

  std::vector<double> output_times;
  Observables observables;
  unsigned n_eigenvalues = 0;
  Tolerance tolerance;

  Discretization discretization;
  ParticleSettings particles;

  unsigned dimension() const { return variables.size(); }
};

} // namespace rhoflow
