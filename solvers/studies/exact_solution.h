#pragma once

#include "solvers/studies/measurement.h"

namespace rhoflow {

/// What the user knows exactly: Convergence/Exact density, and Convergence/Exact values.
class ExactSolution {
public:
  ExactSolution(const ParameterFile &file, Kinds kind);

  bool has_density() const { return density.has_value(); }
  bool has_values() const { return !known.empty(); }

  /// Puts exact values in place of the finer run's, and distances to the exact density in place of
  /// those to its own. The finer run's quadrature gives the exact averages. Returns lines to note.
  std::vector<std::string> correct(Measurement &finer, std::span<const Measurement> runs) const;

private:
  std::vector<double> density_at(const Columns &points, double time, double mass = 1) const;
  void correct_integrals(Measurement &finer, const DensitySample &rule, double mass) const;

  std::optional<Formula> density;
  bool is_normalized;
  Observables observables;
  std::vector<Average> known; ///< Formulas in t.
};

} // namespace rhoflow
