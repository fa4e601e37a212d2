#include "solvers/liouville/dg_kernel.h"

namespace rhoflow {
namespace {

/// The advection of one column, one line of n nodes at a time, for `lanes` cells at once.
template <int n, unsigned lanes>
class ColumnKernel {
  using Pack = simd::Pack<lanes>;
  using Line = std::array<Pack, n>;
  static constexpr Index line_size = n * lanes;

public:
  ColumnKernel(const DgSpace &space, Index column, ColumnField field, const DgStage &stage)
      : space(space), layout(space), column(space.columns[column]),
        offset(column * space.column_size()), field(field.moving), wind(field.wind), stage(stage) {
    const LineElement &element = space.element;
    for (int i = 0; i < n; ++i)
      lower_end[i] = element.ends(0, i);
    for (int i = 0; i < n - n / 2; ++i) {
      const double scale = 0.5 / element.weights[i];
      const auto entry = [&](int q) { return element.slopes(q, i) * element.weights[q] * scale; };
      for (int q = 0; q < n / 2; ++q) {
        even_part[i][q] = entry(q) + entry(n - 1 - q);
        odd_part[i][q] = entry(q) - entry(n - 1 - q);
      }
      even_part[i][n / 2] = (lower_end[i] - lower_end[n - 1 - i]) * scale;
      odd_part[i][n / 2] = (lower_end[i] + lower_end[n - 1 - i]) * scale;
      even_part[i][n / 2 + 1] = 2 * entry(n / 2);
    }
  }

  void run(double *signed_density) {
    thread_local std::vector<double> flux_storage;
    const Index n_faces = space.n_batches * lanes + 1;
    flux_storage.resize(layout.n_y_nodes * n_faces);
    double *const c_fluxes = flux_storage.data();
    for (Index j = 0; j < layout.n_y_nodes; ++j) {
      find_c_fluxes(j, c_fluxes + j * n_faces);
      signed_sums[j] = Pack{};
    }
    for (Index batch = 0; batch < space.n_batches; ++batch) {
      advect_along_y<true>(0, batch);
      if (layout.n_axes == 2)
        advect_along_y<false>(1, batch);
      advect_along_c_and_update(batch, c_fluxes + batch * lanes, n_faces);
    }
    for (Index j = 0; j < layout.n_y_nodes; ++j)
      signed_density[j] = simd::sum(signed_sums[j]);
  }

private:
  /// The nodes are symmetric, so the upper end's weights are the lower end's reversed.
  template <int side>
  Pack trace(const Line &line) const {
    Pack sum = line[0] * lower_end[side == 0 ? 0 : n - 1];
    for (int i = 1; i < n; ++i)
      sum += line[i] * lower_end[side == 0 ? i : n - 1 - i];
    return sum;
  }

  /// Calls `use(i, value)` with the weak form of -d(flux)/ds at each node i. By the symmetry of the
  /// nodes, even and odd parts do not mix, which halves the work.
  template <class Use>
  void converge(const Line &flux, Pack lower_flux, Pack upper_flux, const Use &use) const {
    constexpr int half = n / 2;
    std::array<Pack, half> even;
    std::array<Pack, half> odd;
    for (int q = 0; q < half; ++q) {
      even[q] = flux[q] + flux[n - 1 - q];
      odd[q] = flux[q] - flux[n - 1 - q];
    }
    const Pack face_even = lower_flux + upper_flux;
    const Pack face_odd = lower_flux - upper_flux;
    for (int i = 0; i < n - half; ++i) {
      Pack from_odd = face_odd * odd_part[i][half];
      Pack from_even = face_even * even_part[i][half];
      for (int q = 0; q < half; ++q) {
        from_odd += odd[q] * odd_part[i][q];
        from_even += even[q] * even_part[i][q];
      }
      if constexpr (n % 2 == 1)
        from_even += flux[half] * even_part[i][half + 1];
      if (i < half) {
        use(i, from_odd + from_even);
        use(n - 1 - i, from_odd - from_even);
      } else
        use(i, from_odd);
    }
  }

  /// At y node j, every cell's velocity along c is the same, so each face needs one trace.
  void find_c_fluxes(Index j, double *fluxes) const {
    const double velocity = field[j];
    const double *values = stage.in + offset + j * line_size;
    for (Index batch = 0; batch < space.n_batches; ++batch, values += space.batch_size())
      if (wind[j] > 0)
        simd::store(fluxes + batch * lanes + 1,
                    trace<1>(load_line<n, lanes>(values, lanes)) * velocity);
      else
        simd::store(fluxes + batch * lanes,
                    trace<0>(load_line<n, lanes>(values, lanes)) * velocity);
    fluxes[0] = fluxes[space.mesh.n_cells(layout.n_axes)] = fluxes[space.n_batches * lanes] = 0;
  }

  /// Which way the flow crosses a face in a batch: mostly one way in all its cells.
  struct Face {
    const double *beyond; ///< The neighbour's values, at the same place in its column.
    double slope;
    double wind_slope;
    bool flows_up;
    bool flows_down;
  };

  template <int side>
  Pack y_flux(const Face &face, Pack c, const Line &own, Index shift, Index stride) const {
    const auto below = [&] {
      return side == 1 ? trace<1>(own) : trace<1>(load_line<n, lanes>(face.beyond + shift, stride));
    };
    const auto above = [&] {
      return side == 0 ? trace<0>(own) : trace<0>(load_line<n, lanes>(face.beyond + shift, stride));
    };
    const Pack velocity = c * face.slope;
    if (face.flows_up && face.flows_down)
      return velocity * (c * face.wind_slope > 0 ? below() : above());
    if (face.flows_up)
      return velocity * below();
    return face.flows_down ? velocity * above() : Pack{};
  }

  template <bool is_first>
  void advect_along_y(Index axis, Index batch) {
    const Index node_stride = axis == 0 ? 1 : n;
    const Index stride = node_stride * line_size;
    const double inverse_width = 1 / space.mesh.cell(axis, column.cell[axis]).width();
    const double *const c_nodes = space.c_nodes.col(batch).data();
    for (Index across = 0; across < layout.n_face_nodes; ++across) {
      const Index first_node = axis == 0 ? across * n : across;
      const Index first = batch * space.batch_size() + first_node * line_size;
      std::array<double, n> slopes;
      for (int i = 0; i < n; ++i)
        slopes[i] = field[layout.slopes(axis) + first_node + i * node_stride] * inverse_width;
      std::array<Face, 2> faces{};
      for (int side = 0; side < 2; ++side)
        if (const Index neighbour = column.neighbours[axis][side]; neighbour != DgSpace::wall) {
          const Index place = layout.face_slopes(axis, side) + across;
          const auto [least, most] =
              std::minmax({wind[place] * c_nodes[0], wind[place] * c_nodes[line_size - 1]});
          faces[side] = {space.column_in(stage.in, stage.ghosts, neighbour) + first,
                         field[place] * inverse_width, wind[place], most > 0, least < 0};
        }

      for (Index k = 0; k < n; ++k) {
        const Pack c = simd::load<lanes>(c_nodes + k * lanes);
        Line line = load_line<n, lanes>(stage.in + offset + first + k * lanes, stride);
        const Pack lower = y_flux<0>(faces[0], c, line, k * lanes, stride);
        const Pack upper = y_flux<1>(faces[1], c, line, k * lanes, stride);
        for (int i = 0; i < n; ++i)
          line[i] *= c * slopes[i];
        converge(line, lower, upper, [&](int i, Pack value) {
          Pack &rate = rates[(first_node + i * node_stride) * n + k];
          rate = is_first ? value : rate + value;
        });
      }
    }
  }

  void advect_along_c_and_update(Index batch, const double *fluxes, Index n_faces) {
    const Pack inverse_widths = simd::load<lanes>(&space.c_inverse_widths[batch * lanes]);
    Line moment_weights = load_line<n, lanes>(space.c_weights.col(batch).data(), lanes);
    for (int k = 0; k < n; ++k)
      moment_weights[k] *= simd::load<lanes>(&space.c_nodes(k * lanes, batch));
    const DgStage own = stage;
    for (Index j = 0; j < layout.n_y_nodes; ++j, fluxes += n_faces) {
      const Index first = offset + batch * space.batch_size() + j * line_size;
      Line line = load_line<n, lanes>(own.in + first, lanes);
      for (Pack &value : line)
        value *= field[j];
      Pack signed_sum = signed_sums[j];
      converge(line, simd::load<lanes>(fluxes), simd::load<lanes>(fluxes + 1),
               [&](int k, Pack value) {
                 const Pack rate = rates[j * n + k] + value * inverse_widths;
                 const Pack base = simd::load<lanes>(own.base + first + k * lanes);
                 const Pack next = base + rate * own.next_step;
                 simd::store(own.next + first + k * lanes, next);
                 if (own.total)
                   simd::store(own.total + first + k * lanes, base + rate * own.total_step);
                 signed_sum += next * moment_weights[k];
               });
      signed_sums[j] = signed_sum;
    }
  }

  const DgSpace &space;
  FieldLayout layout;
  const DgSpace::Column &column;
  Index offset;
  const double *field;
  const double *wind;
  DgStage stage;

  std::array<double, n> lower_end;
  /// Rows for the nodes of the lower half. Columns for the node pairs, the faces, the middle node.
  std::array<std::array<double, n / 2 + 2>, n - n / 2> even_part;
  std::array<std::array<double, n / 2 + 1>, n - n / 2> odd_part;

  std::array<Pack, n * n * n> rates;
  std::array<Pack, n * n> signed_sums;
};

} // namespace

void advect_column(const DgSpace &space, Index column, ColumnField field, const DgStage &stage,
                   double *signed_density) {
  dispatch_on_nodes(space, [&](auto n, auto lanes) {
    ColumnKernel<n, lanes>(space, column, field, stage).run(signed_density);
  });
}

} // namespace rhoflow
