#pragma once

#include "solvers/liouville/dg_space.h"
#include "solvers/problem/density_view.h"

namespace rhoflow {

/// The function of a DG space that has these nodal values.
class DgDensity : public DensityView {
public:
  DgDensity(const DgSpace &space, std::span<const double> values) : space(space), values(values) {}

  LagrangeCells cells() const override;
  unsigned degree() const override { return space.n_nodes - 1; }
  std::vector<double> at(const Columns &points) const override;

private:
  const DgSpace &space;
  std::span<const double> values;
};

} // namespace rhoflow
