#pragma once

#include "solvers/analysis/density_cover.h"
#include "solvers/fokker_planck/generator.h"

namespace rhoflow::conforming {

/// The density or point at time 0.
class Start {
public:
  /// Throws an `InputError` if it has no mass in the domain.
  explicit Start(const Model &model);

  /// The mean and the standard deviation of `axis` · x.
  std::pair<double, double> moments(const Vec &axis) const;
  /// The range of `axis` · x that holds all but a negligible share of the mass.
  Interval hull(const Vec &axis) const;
  Vec centre() const;
  /// About the formula's greatest value.
  double peak() const;

  /// The start projected onto a generator's space, with mass 1. A mesh needs only resolve what the
  /// start spreads into, and not the start itself.
  Vector state(const Generator &generator) const;

private:
  const Model &model;
  DensityCover cover;
  double negligible_share;
};

} // namespace rhoflow::conforming
