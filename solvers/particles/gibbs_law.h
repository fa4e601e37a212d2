#pragma once

#include "solvers/particles/density_sampler.h"

namespace rhoflow {

/// The law exp(-potential / temperature) / Z on a box, in a few variables.
struct GibbsLaw {
  /// The search for the potential's minimum begins at `hint`. Throws a `FormulaError` if the law
  /// cannot be normalised, or its mass cannot be located.
  GibbsLaw(const Formula &potential, double temperature, const Box &domain, const Point &hint);

  double least_potential; ///< The least value found.
  Formula density;        ///< exp(-(potential - least_potential) / temperature)
  DensitySampler sampler;
};

} // namespace rhoflow
