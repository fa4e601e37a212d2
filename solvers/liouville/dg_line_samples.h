#pragma once

#include "solvers/liouville/dg_space.h"

namespace rhoflow {

/// For each point of a line: its cell, or -1, and the cell's basis functions there.
struct LineSamples {
  std::vector<Index> cells;
  Matrix basis;

  LineSamples(const DgSpace &space, unsigned axis, Vector positions) {
    const auto &edges = space.mesh.edges[axis];
    for (double &x : positions) {
      const Index cell = std::upper_bound(edges.begin(), edges.end() - 1, x) - edges.begin() - 1;
      const bool is_inside = cell >= 0 && x <= edges.back();
      cells.push_back(is_inside ? cell : -1);
      x = is_inside ? (x - edges[cell]) / (edges[cell + 1] - edges[cell]) : 0;
    }
    basis = space.element.values(positions);
  }
};

} // namespace rhoflow
