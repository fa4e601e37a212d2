#pragma once

#include "solvers/fokker_planck/basis.h"

namespace rhoflow {

/// Along one axis of `LagrangeCells`: from values at a cell's points to those at other places.
struct LagrangeBasis {
  /// `places` lie in [0, 1].
  LagrangeBasis(unsigned degree, std::span<const double> places)
      : values{static_cast<unsigned>(places.size()), degree + 1, {}}, slopes(values) {
    for (const double x : places)
      for (unsigned i = 0; i <= degree; ++i) {
        double value = 1;
        double slope = 0;
        for (unsigned j = 0; j <= degree; ++j)
          if (j != i) {
            const double factor = (x * degree - j) / (1.0 * i - j);
            slope = slope * factor + value * degree / (1.0 * i - j);
            value *= factor;
          }
        values.entries.push_back(value);
        slopes.entries.push_back(slope);
      }
  }

  conforming::LineMatrix values;
  conforming::LineMatrix slopes;
};

} // namespace rhoflow
