#pragma once

#include "solvers/formula/interval.h"

#include <cstdint>

namespace rhoflow {

using Point = std::vector<double>;

/// Points stored by coordinate: `points[axis][i]`.
using Columns = std::vector<std::vector<double>>;

struct Average {
  std::string name;
  Formula formula;
};

inline std::vector<Formula> formulas_of(const std::vector<Average> &averages) {
  std::vector<Formula> formulas(averages.size());
  std::ranges::transform(averages, formulas.begin(), &Average::formula);
  return formulas;
}

struct Observables {
  std::vector<Average> averages;
  std::vector<Point> probes;
};

struct Tolerance {
  double value = 1e-6;

  /// The error allowed in `result`, a quantity whose own size is about `scale`.
  double allowed(double result, double scale = 1) const {
    const bool is_ordinary = (scale >= 0.01 && scale <= 100) || !(scale > 0);
    return value * std::max(is_ordinary ? 1 : scale, std::abs(result));
  }
};

/// What the user fixed. The solver chooses the rest from the tolerance.
struct Discretization {
  std::optional<unsigned> degree;
  std::vector<unsigned> cells; ///< Empty, or one number for each variable.
  std::optional<double> time_step;
  std::optional<double> control_penalty = {};
};

struct ParticleSettings {
  std::optional<std::uint64_t> count;
  std::uint64_t seed = 1;

  bool enabled() const { return count != 0U; }
};

} // namespace rhoflow
