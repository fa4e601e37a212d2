#include "solvers/liouville/dg_kernel.h"

namespace rhoflow {
namespace {

/// The transpose of `advect_column`'s rate. A cell feels only the faces that it flows out of:
///
///     rate = v . grad psi + (outflow) * (jump of psi) on those faces.
///
/// The same terms without the field, weighted by the density, are the sensitivities to the field.
template <int n, unsigned lanes>
class AdjointKernel {
  using Pack = simd::Pack<lanes>;
  using Line = std::array<Pack, n>;
  static constexpr Index line_size = n * lanes;

public:
  AdjointKernel(const DgSpace &space, Index column, const double *field,
                const DgAdjointTerms &terms)
      : space(space), layout(space), column(column), offset(column * space.column_size()),
        field(field), terms(terms) {
    for (int i = 0; i < n; ++i) {
      for (int side = 0; side < 2; ++side) {
        ends[side][i] = space.element.ends(side, i);
        lifts[side][i] = ends[side][i] / space.element.weights[i];
      }
      for (int q = 0; q < n; ++q)
        slopes[q][i] = space.element.slopes(q, i);
    }
  }

  void run(double *sensitivities) {
    std::fill_n(sums.begin(), layout.size(), Pack{});
    along_c();
    for (Index batch = 0; batch < space.n_batches; ++batch)
      for (Index axis = 0; axis < layout.n_axes; ++axis)
        for (Index across = 0; across < layout.n_face_nodes; ++across)
          along_y(axis, batch, across);

    const double *const weights = space.y_nodes.weights.data() + column * layout.n_y_nodes;
    for (Index j = 0; j < layout.n_y_nodes; ++j)
      sensitivities[j] = weights[j] * simd::sum(sums[j]);
    for (Index axis = 0; axis < layout.n_axes; ++axis) {
      for (Index j = 0, at = layout.slopes(axis); j < layout.n_y_nodes; ++j)
        sensitivities[at + j] = weights[j] * simd::sum(sums[at + j]);
      for (Index i = 0, at = layout.face_slopes(axis, 0); i < 2 * layout.n_face_nodes; ++i)
        sensitivities[at + i] = weights[i % layout.n_face_nodes * (axis == 0 ? n : 1)] /
                                space.element.weights[0] * simd::sum(sums[at + i]);
    }
  }

private:
  static Pack dot(const std::array<double, n> &weights, const Line &line) {
    Pack sum = line[0] * weights[0];
    for (int i = 1; i < n; ++i)
      sum += line[i] * weights[i];
    return sum;
  }

  // Any store might change any member, as far as the compiler knows. So the loops use local copies.

  /// The test function where the flow enters each cell, for each y node, with a gap on either side.
  const double *entry_traces(Index row_size) const {
    thread_local std::vector<double> storage;
    storage.resize(layout.n_y_nodes * row_size);
    const Index n_batches = space.n_batches;
    const Index batch_size = space.batch_size();
    for (Index j = 0; j < layout.n_y_nodes; ++j) {
      const std::array<double, n> end = ends[field[j] > 0 ? 0 : 1];
      const double *const test = terms.test + offset + j * line_size;
      double *const traces = storage.data() + j * row_size + 1;
      for (Index batch = 0; batch < n_batches; ++batch)
        simd::store(traces + batch * lanes,
                    dot(end, load_line<n, lanes>(test + batch * batch_size, lanes)));
    }
    return storage.data() + 1;
  }

  void along_c() {
    const Index n_cells = space.mesh.n_cells(layout.n_axes);
    const Index n_y_nodes = layout.n_y_nodes;
    const Index row_size = space.n_batches * lanes + 2;
    const double *const traces = entry_traces(row_size);
    const DgAdjointTerms own = terms;
    for (Index batch = 0; batch < space.n_batches; ++batch) {
      const Pack inverse_widths = simd::load<lanes>(space.c_inverse_widths.data() + batch * lanes);
      const Line weights = load_line<n, lanes>(space.c_weights.col(batch).data(), lanes);
      // The sign of the jump at the lower and the upper face, or zero at a wall.
      std::array<Pack, 2> signs{};
      for (Index lane = 0, cell = batch * lanes; lane < lanes; ++lane, ++cell) {
        signs[0][lane] = cell == 0 ? 0 : -1;
        signs[1][lane] = cell + 1 >= n_cells ? 0 : 1;
      }
      Index at = offset + batch * space.batch_size();
      for (Index j = 0; j < n_y_nodes; ++j, at += line_size) {
        const double velocity = field[j];
        const int exit = velocity > 0 ? 1 : 0;
        const Line test = load_line<n, lanes>(own.test + at, lanes);
        const Pack beyond =
            simd::load<lanes>(traces + j * row_size + batch * lanes + (2 * exit - 1));
        const Pack jump =
            signs[exit] != 0 ? (beyond - dot(ends[exit], test)) * signs[exit] : Pack{};
        const Pack speed = inverse_widths * velocity;
        Pack sum{};
        for (int k = 0; k < n; ++k) {
          const Pack gradient = dot(slopes[k], test) + jump * lifts[exit][k];
          simd::store(own.rate + at + k * lanes, gradient * speed);
          sum += gradient * (simd::load<lanes>(own.density + at + k * lanes) * weights[k]);
        }
        sums[j] += sum * inverse_widths;
      }
    }
  }

  void along_y(Index axis, Index batch, Index across) {
    const Index node_stride = axis == 0 ? 1 : n;
    const Index stride = node_stride * line_size;
    const Index first_node = axis == 0 ? across * n : across;
    const Index first = batch * space.batch_size() + first_node * line_size;
    const Index first_slope = layout.slopes(axis) + first_node;
    const DgSpace::Column &own = space.columns[column];
    const double inverse_width = 1 / space.mesh.cell(axis, own.cell[axis]).width();
    const double *const c_nodes = space.c_nodes.col(batch).data();
    const double *const c_weights = space.c_weights.col(batch).data();
    const double *const tests = terms.test + offset + first;
    const double *const densities = terms.density + offset + first;
    double *const rates = terms.rate + offset + first;

    std::array<double, n> speeds;
    for (int i = 0; i < n; ++i)
      speeds[i] = field[first_slope + i * node_stride];
    std::array<double, 2> face_speeds{};
    std::array<const double *, 2> beyond{}; // Null unless some of the batch flows out.
    for (int side = 0; side < 2; ++side) {
      face_speeds[side] = field[layout.face_slopes(axis, side) + across];
      const double outward = face_speeds[side] * (2 * side - 1);
      if (const Index neighbour = own.neighbours[axis][side];
          neighbour != DgSpace::wall &&
          std::max(outward * c_nodes[0], outward * c_nodes[line_size - 1]) > 0)
        beyond[side] = space.column_in(terms.test, terms.ghosts, neighbour) + first;
    }

    Line node_sums{};
    std::array<Pack, 2> face_sums{};
    for (Index shift = 0; shift < line_size; shift += lanes) {
      const Pack c = simd::load<lanes>(c_nodes + shift) * inverse_width;
      const Pack moment = c * simd::load<lanes>(c_weights + shift);
      const Line test = load_line<n, lanes>(tests + shift, stride);
      std::array<Pack, 2> face_terms{};
      for (int side = 0; side < 2; ++side)
        if (beyond[side]) {
          const Pack outer = dot(ends[1 - side], load_line<n, lanes>(beyond[side] + shift, stride));
          const Pack inner = dot(ends[side], test);
          const Pack velocity = c * face_speeds[side];
          const Pack jump = side == 0 ? (velocity < 0 ? inner - outer : Pack{})
                                      : (velocity > 0 ? outer - inner : Pack{});
          face_terms[side] = jump * velocity;
          face_sums[side] +=
              jump * moment * dot(ends[side], load_line<n, lanes>(densities + shift, stride));
        }
      for (int i = 0; i < n; ++i) {
        const Index at = shift + i * stride;
        const Pack gradient = dot(slopes[i], test);
        simd::store(rates + at, simd::load<lanes>(rates + at) + gradient * (c * speeds[i]) +
                                    face_terms[0] * lifts[0][i] + face_terms[1] * lifts[1][i]);
        node_sums[i] += gradient * (simd::load<lanes>(densities + at) * moment);
      }
    }
    for (int i = 0; i < n; ++i)
      sums[first_slope + i * node_stride] += node_sums[i];
    for (int side = 0; side < 2; ++side)
      sums[layout.face_slopes(axis, side) + across] += face_sums[side];
  }

  const DgSpace &space;
  FieldLayout layout;
  Index column;
  Index offset;
  const double *field;
  DgAdjointTerms terms;

  std::array<std::array<double, n>, 2> ends;
  std::array<std::array<double, n>, 2> lifts;
  std::array<std::array<double, n>, n> slopes;
  std::array<Pack, 3 * n * n + 4 * n> sums;
};

} // namespace

void pull_back_column(const DgSpace &space, Index column, const double *field,
                      const DgAdjointTerms &terms, double *sensitivities) {
  dispatch_on_nodes(space, [&](auto n, auto lanes) {
    AdjointKernel<n, lanes>(space, column, field, terms).run(sensitivities);
  });
}

} // namespace rhoflow
