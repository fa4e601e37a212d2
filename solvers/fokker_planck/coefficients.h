#pragma once

#include "solvers/fokker_planck/level.h"

namespace rhoflow::conforming {

enum class Form {
  /// The unknown is ρ. It takes any dynamics, and conserves mass by construction.
  conservative,
  /// The unknown is ρ / ground, where ground² is the Gibbs state. It takes gradient flows,
  /// and any flow on a line with smooth, positive diffusion.
  symmetric
};

/// v and D in the current J = v ρ - D ∇ρ, at each point of a space, as seen from within its cell.
struct Coefficients {
  /// D alone. Throws an `InputError` unless it is symmetric and positive semi-definite.
  Coefficients(const Model &model, const Space &space, double time);
  Coefficients(const Level &level, const Space &space, double time, Form form);

  Vec velocity_at(std::size_t point) const {
    return {velocity[0][point], dim > 1 ? velocity[1][point] : 0, dim > 2 ? velocity[2][point] : 0};
  }
  /// D times a direction.
  Vec diffuse(std::size_t point, const Vec &direction) const {
    if (temperature)
      return *temperature * direction;
    Vec result;
    for (unsigned i = 0; i < dim; ++i)
      for (unsigned j = 0; j < dim; ++j)
        result[i] += diffusion[i * dim + j][point] * direction[j];
    return result;
  }
  double diffusion_trace(std::size_t point) const;

  unsigned dim;
  std::optional<double> temperature; ///< If D is that times the identity.
  std::vector<Samples> velocity;
  std::vector<Samples> diffusion;
  /// Where D jumps, (n·D n) ρ is continuous, so ρ is this factor times the node's unknown. Empty if
  /// D cannot jump.
  std::vector<double> jump_factors;
};

/// The gradient of the polynomial through a value at each point.
Columns gradient_at_points(const Space &space, std::span<const double> values);

} // namespace rhoflow::conforming
