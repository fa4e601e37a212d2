#pragma once

#include "solvers/formula/simd.h"
#include "solvers/liouville/dg_space.h"

namespace rhoflow {

/// Where a column's share of the field lies in one array: -U at the y nodes, then for each axis of
/// y the derivative of -U, at the y nodes and at the nodes of the lower and the upper face.
struct FieldLayout {
  explicit FieldLayout(const DgSpace &space)
      : n_y_nodes(space.n_y_nodes), n_face_nodes(space.n_y_nodes / space.n_nodes),
        n_axes(space.dimension() - 1) {}

  Index slopes(Index axis) const { return n_y_nodes + axis * (n_y_nodes + 2 * n_face_nodes); }
  Index face_slopes(Index axis, Index side) const {
    return slopes(axis) + n_y_nodes + side * n_face_nodes;
  }
  Index size() const { return slopes(n_axes); }

  Index n_y_nodes;
  Index n_face_nodes;
  Index n_axes;
};

/// One stage of a low-storage Runge-Kutta method, with rate = -div(v in):
///
///     next = base + next_step * rate,    total = base + total_step * rate.
///
/// `base` may be `in`, `next` or `total`, and `total` may be null.
struct DgStage {
  const double *in;
  const double *base;
  double *next;
  double next_step;
  double *total = nullptr;
  double total_step = 0;
  const double *ghosts = nullptr; ///< Of `in`.
};

/// One column's share of two fields: one that moves the density, and one that says which way is
/// upwind. They differ only in a linearisation.
struct ColumnField {
  const double *moving;
  const double *wind;
};

/// Does the stage on one column with upwind fluxes, and no flux through the walls. Writes the
/// integral over c of c * next, at each y node, to `signed_density`.
void advect_column(const DgSpace &space, Index column, ColumnField field, const DgStage &stage,
                   double *signed_density);

struct DgAdjointTerms {
  const double *test;
  const double *density;
  double *rate;
  const double *ghosts; ///< Of `test`.
};

/// Applies the transpose of that rate to `test`. Writes the derivative of (test, rate of the
/// density) by each entry of the column's field to `sensitivities`.
void pull_back_column(const DgSpace &space, Index column, const double *field,
                      const DgAdjointTerms &terms, double *sensitivities);

template <int n, unsigned lanes>
std::array<simd::Pack<lanes>, n> load_line(const double *first, Index stride) {
  std::array<simd::Pack<lanes>, n> line;
  for (int i = 0; i < n; ++i)
    line[i] = simd::load<lanes>(first + i * stride);
  return line;
}

/// Calls `kernel(nodes along an axis, lanes)`, with both as compile-time constants.
template <int n = 2, class Kernel>
void dispatch_on_nodes(const DgSpace &space, const Kernel &kernel) {
  constexpr int max_nodes = 8;
  if (space.n_nodes == n)
    simd::dispatch([&](auto lanes) { kernel(std::integral_constant<int, n>(), lanes); });
  else if constexpr (n < max_nodes)
    dispatch_on_nodes<n + 1>(space, kernel);
}

} // namespace rhoflow
