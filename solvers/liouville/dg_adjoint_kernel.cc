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
    for (Index j = 0; j < layout.n_y_nodes; ++j)
      along_c(j);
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

  void along_c(Index j) {
    thread_local std::vector<double> trace_storage;
    const Index n_cells = space.mesh.n_cells(layout.n_axes);
    trace_storage.resize(space.n_batches * lanes + 2);
    double *const entry_traces = trace_storage.data() + 1;
    const double velocity = field[j];
    const int exit = velocity > 0 ? 1 : 0;
    const Index first = offset + j * line_size;
    for (Index batch = 0; batch < space.n_batches; ++batch)
      simd::store(entry_traces + batch * lanes,
                  dot(ends[1 - exit],
                      load_line<n, lanes>(terms.test + first + batch * space.batch_size(), lanes)));

    for (Index batch = 0; batch < space.n_batches; ++batch) {
      const Index at = first + batch * space.batch_size();
      const Line test = load_line<n, lanes>(terms.test + at, lanes);
      const Line density = load_line<n, lanes>(terms.density + at, lanes);
      const Pack beyond = simd::load<lanes>(entry_traces + batch * lanes + (2 * exit - 1));
      Pack jump = (beyond - dot(ends[exit], test)) * (2.0 * exit - 1);
      if (const Index at_wall = exit * (n_cells - 1) - batch * lanes;
          at_wall >= 0 && at_wall < lanes)
        jump[at_wall] = 0;
      const Pack inverse_widths = simd::load<lanes>(space.c_inverse_widths.data() + batch * lanes);
      Pack sum{};
      for (int k = 0; k < n; ++k) {
        const Pack gradient = (dot(slopes[k], test) + jump * lifts[exit][k]) * inverse_widths;
        simd::store(terms.rate + at + k * lanes, gradient * velocity);
        sum += gradient * density[k] * simd::load<lanes>(&space.c_weights(k * lanes, batch));
      }
      sums[j] += sum;
    }
  }

  void along_y(Index axis, Index batch, Index across) {
    const Index node_stride = axis == 0 ? 1 : n;
    const Index stride = node_stride * line_size;
    const Index first_node = axis == 0 ? across * n : across;
    const DgSpace::Column &own = space.columns[column];
    const double inverse_width = 1 / space.mesh.cell(axis, own.cell[axis]).width();
    const double *const c_nodes = space.c_nodes.col(batch).data();
    for (Index k = 0; k < n; ++k) {
      const Index shift = batch * space.batch_size() + first_node * line_size + k * lanes;
      const Pack c = simd::load<lanes>(c_nodes + k * lanes) * inverse_width;
      const Pack moment = c * simd::load<lanes>(&space.c_weights(k * lanes, batch));
      const Line test = load_line<n, lanes>(terms.test + offset + shift, stride);
      const Line density = load_line<n, lanes>(terms.density + offset + shift, stride);

      std::array<Pack, 2> face_terms{};
      for (int side = 0; side < 2; ++side) {
        const Index place = layout.face_slopes(axis, side) + across;
        const double outward = field[place] * (2 * side - 1);
        const Index neighbour = own.neighbours[axis][side];
        if (neighbour == DgSpace::wall ||
            std::max(outward * c_nodes[0], outward * c_nodes[line_size - 1]) <= 0)
          continue;
        const Line beyond = load_line<n, lanes>(
            space.column_in(terms.test, terms.ghosts, neighbour) + shift, stride);
        const Pack difference =
            (dot(ends[1 - side], beyond) - dot(ends[side], test)) * (2.0 * side - 1);
        const Pack jump = c * outward > 0 ? difference : Pack{};
        face_terms[side] = jump * field[place];
        sums[place] += jump * moment * dot(ends[side], density);
      }
      for (int i = 0; i < n; ++i) {
        const Index place = layout.slopes(axis) + first_node + i * node_stride;
        const Pack gradient = dot(slopes[i], test);
        double *const rate = terms.rate + offset + shift + i * stride;
        simd::store(rate, simd::load<lanes>(rate) +
                              c * (gradient * field[place] + face_terms[0] * lifts[0][i] +
                                   face_terms[1] * lifts[1][i]));
        sums[place] += gradient * density[i] * moment;
      }
    }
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
