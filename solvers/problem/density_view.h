#pragma once

#include "solvers/problem/frame.h"

namespace rhoflow {

/// A solver's density at one time, at its full accuracy. Convergence studies take its norms.
class DensityView {
public:
  virtual ~DensityView() = default;

  /// Cells that cover the density, and on each of which it is smooth. Their degree is that of their
  /// shape alone, so 1 will do for straight ones.
  virtual LagrangeCells cells() const = 0;
  /// The degree of the polynomials that make up the density on a cell.
  virtual unsigned degree() const = 0;
  /// The density at any points; zero outside the cells. Nearby points should follow each other.
  virtual std::vector<double> at(const Columns &points) const = 0;
};

} // namespace rhoflow
