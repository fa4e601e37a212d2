#pragma once

#include "solvers/fokker_planck/basis.h"

namespace rhoflow {

/// Along one axis of `LagrangeCells`: from values at a cell's points to those at other places.
struct LagrangeBasis {
  /// `places` lie in [0, 1].
  LagrangeBasis(unsigned degree, std::span<const double> places)
      : values{static_cast<unsigned>(places.size()), degree + 1, {}}, slopes(values) {
    const unsigned n = degree + 1;
    // The product over all other points is one over those before times one over those after.
    struct Product {
      double value = 1;
      double slope = 0;
      Product times(double gap) const { return {value * gap, slope * gap + value}; }
    };
    std::vector<Product> before(n + 1);
    std::vector<Product> after(n + 1);
    std::vector<double> scales(n, 1.0);
    for (unsigned i = 0; i < n; ++i)
      for (unsigned j = 0; j < n; ++j)
        scales[i] /= j == i ? 1 : 1.0 * i - j;
    for (const double x : places) {
      for (unsigned i = 0; i < n; ++i) {
        before[i + 1] = before[i].times(x * degree - i);
        after[i + 1] = after[i].times(x * degree - (degree - i));
      }
      for (unsigned i = 0; i < n; ++i) {
        const Product &a = before[i];
        const Product &b = after[degree - i];
        values.entries.push_back(scales[i] * a.value * b.value);
        slopes.entries.push_back(scales[i] * degree * (a.slope * b.value + a.value * b.slope));
      }
    }
  }

  conforming::LineMatrix values;
  conforming::LineMatrix slopes;
};

} // namespace rhoflow
