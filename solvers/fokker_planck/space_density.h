#pragma once

#include "solvers/fokker_planck/space.h"
#include "solvers/problem/density_view.h"

namespace rhoflow::conforming {

/// A polynomial on each cell of a space, times a function that is known everywhere.
class SpaceDensity : public DensityView {
public:
  using Factors = std::function<std::vector<double>(const Columns &)>;

  /// `values` are the polynomial's, at the space's points. They may jump between cells.
  SpaceDensity(const Space &space, std::vector<double> values, Factors factors = {})
      : space(space), values(std::move(values)), factors(std::move(factors)) {}

  LagrangeCells cells() const override;
  unsigned degree() const override { return space.basis->degree; }
  std::vector<double> at(const Columns &points) const override;

private:
  const Space &space;
  std::vector<double> values;
  Factors factors;
};

} // namespace rhoflow::conforming
