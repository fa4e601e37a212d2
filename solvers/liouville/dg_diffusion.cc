#include "solvers/liouville/dg_diffusion.h"

#include "solvers/numerics/parallel.h"

namespace rhoflow {
namespace {

constexpr Index band_rows = 24;

/// The weak form along one axis: entry (i, j) tests function j's rate with function i.
Matrix weak_form(const DgSpace &space, unsigned axis, double decay, double temperature) {
  const LineElement &element = space.element;
  const Index n = space.n_nodes;
  const Index n_cells = space.mesh.n_cells(axis);
  const Matrix end_slopes = element.ends * element.slopes;
  Matrix form = Matrix::Zero(n * n_cells, n * n_cells);
  for (Index i = 0; i < n_cells; ++i) {
    const Interval cell = space.mesh.cell(axis, i);
    const Vector velocity = -decay * (cell.lower + cell.width() * element.nodes.array());
    const Matrix flux = Matrix(velocity.asDiagonal()) - temperature / cell.width() * element.slopes;
    form.block(i * n, i * n, n, n) +=
        element.slopes.transpose() * element.weights.asDiagonal() * flux;
    if (i + 1 == n_cells && !space.mesh.periodic[axis])
      continue;

    // The face above: its jump, its upwind value and its mean slope, from both cells' nodes.
    const std::array cells{i, (i + 1) % n_cells};
    const double next_width = space.mesh.cell(axis, cells[1]).width();
    const double speed = -decay * cell.upper;
    Vector jump(2 * n), upwind(2 * n), slope(2 * n);
    jump << -element.ends.row(1).transpose(), element.ends.row(0).transpose();
    upwind << std::max(speed, 0.0) * element.ends.row(1).transpose(),
        std::min(speed, 0.0) * element.ends.row(0).transpose();
    slope << end_slopes.row(1).transpose() / (2 * cell.width()),
        end_slopes.row(0).transpose() / (2 * next_width);
    const double penalty = n * n / std::min(cell.width(), next_width);
    const Matrix face = jump * (upwind - temperature * (slope + penalty * jump)).transpose() -
                        temperature * slope * jump.transpose();
    for (int row = 0; row < 2; ++row)
      for (int column = 0; column < 2; ++column)
        form.block(cells[row] * n, cells[column] * n, n, n) +=
            face.block(row * n, column * n, n, n);
  }
  return form;
}

/// By scaling and squaring, carrying exp - 1 so that slow modes lose no digits.
Matrix exponential(const Matrix &generator) {
  const int n_squarings =
      std::max(0, std::ilogb(generator.cwiseAbs().colwise().sum().maxCoeff()) + 7);
  const Matrix small = std::ldexp(1.0, -n_squarings) * generator;
  Matrix excess = small / 6;
  for (int order = 5; order >= 1; --order)
    excess = (small + small * excess) / order;
  for (int i = 0; i < n_squarings; ++i) {
    excess = 2 * excess + excess * excess;
    // Far from the diagonal, entries would soon be denormal and slow.
    excess = (excess.array().abs() > 1e-40).select(excess, 0);
  }
  excess = (excess.array().abs() > 1e-16).select(excess, 0);
  return excess + Matrix::Identity(generator.rows(), generator.cols());
}

} // namespace

DgDiffusion::DgDiffusion(const DgSpace &space, const TrainingNoise &noise)
    : team(space.team), cut_axis(space.dimension() - 2),
      first_layer(space.columns.front().cell[cut_axis] * space.n_nodes),
      n_layers((space.columns.back().cell[cut_axis] + 1) * space.n_nodes - first_layer) {
  const unsigned c_axis = space.dimension() - 1;
  const Index n = space.n_nodes;
  for (unsigned axis = 0; axis <= c_axis; ++axis) {
    Vector &mass = masses.emplace_back(n * space.mesh.n_cells(axis));
    for (Index i = 0; i < mass.size(); ++i)
      mass[i] = space.mesh.cell(axis, i / n).width() * space.element.weights[i % n];
    const double decay = space.mesh.periodic[axis] ? 0 : noise.weight_decay;
    generators.emplace_back(mass.cwiseInverse().asDiagonal() *
                            weak_form(space, axis, decay, noise.temperature));
  }

  places.resize(space.n_unknowns());
  const Index layer_size = space.y_nodes.weights.size();
  for (Index column = 0; column < space.n_columns(); ++column)
    for (Index j = 0; j < space.n_y_nodes; ++j) {
      const auto [first, second] = space.columns[column].cell;
      const Index in_layer = first * n + j % n + masses[0].size() * (second * n + j / n) -
                             first_layer * (cut_axis == 0 ? 1 : masses[0].size());
      for (Index k = 0; k < masses[c_axis].size(); ++k)
        places[in_layer + k * layer_size] = space.index(column, j, k / n, k % n);
    }
}

std::shared_ptr<const DgDiffusion::Propagator> DgDiffusion::propagator(double duration) const {
  for (const auto &known : recent)
    if (std::abs(known->duration - duration) <= 1e-10 * duration)
      return known;
  Propagator made{duration, generators, generators};
  parallel_for(generators.size(), [&](std::size_t axis) {
    made.along_axis[axis] = exponential(duration * generators[axis]);
    made.adjoint_along_axis[axis] = masses[axis].cwiseInverse().asDiagonal() *
                                    made.along_axis[axis].transpose() * masses[axis].asDiagonal();
  });
  if (!team->is_alone()) {
    const Vector reach =
        (made.along_axis[cut_axis].middleRows(first_layer, n_layers).cwiseAbs() +
         made.adjoint_along_axis[cut_axis].middleRows(first_layer, n_layers).cwiseAbs())
            .colwise()
            .sum();
    for (Index layer = 0; layer < reach.size(); ++layer)
      if (reach[layer] > 0 && (layer < first_layer || layer >= first_layer + n_layers))
        made.far_layers.push_back(layer);
    made.halo = team->halo(n_layers, made.far_layers, places.size() / n_layers);
  }
  if (recent.size() == 8)
    recent.erase(recent.begin());
  return recent.emplace_back(std::make_shared<const Propagator>(std::move(made)));
}

void DgDiffusion::apply_across_ranks(const Propagator &propagator, const Matrix &matrix,
                                     const Vector &cube, Vector &turned) const {
  const Index n_lines = cube.size() / n_layers;
  const Index n_far = propagator.far_layers.size();
  Matrix layers(n_lines, n_layers + n_far);
  layers.leftCols(n_layers) = Eigen::Map<const Matrix>(cube.data(), n_layers, n_lines).transpose();
  propagator.halo->update_ghosts(layers.data(), layers.data() + cube.size());
  Matrix weights(n_layers, layers.cols());
  for (Index k = 0; k < layers.cols(); ++k)
    weights.col(k) =
        matrix.col(k < n_layers ? first_layer + k : propagator.far_layers[k - n_layers])
            .segment(first_layer, n_layers);
  Eigen::Map<Matrix> result(turned.data(), n_lines, n_layers);
  for_each_chunk(n_lines, 256, [&](const Chunk &chunk) {
    result.middleRows(chunk.first, chunk.size).noalias() =
        layers.middleRows(chunk.first, chunk.size) * weights.transpose();
  });
}

void DgDiffusion::apply(const Propagator &propagator, bool adjoint, Vector &values) const {
  const auto &along_axis = adjoint ? propagator.adjoint_along_axis : propagator.along_axis;
  Vector cube = values(places);
  Vector turned(cube.size());
  // Each product moves the axis that it acts on from first to last.
  for (const Matrix &matrix : along_axis) {
    if (propagator.halo && &matrix == &along_axis[cut_axis]) {
      apply_across_ranks(propagator, matrix, cube, turned);
      cube.swap(turned);
      continue;
    }
    const Index n_lines = cube.size() / matrix.rows();
    const Eigen::Map<const Matrix> lines(cube.data(), matrix.rows(), n_lines);
    Eigen::Map<Matrix> result(turned.data(), n_lines, matrix.rows());
    for_each_chunk(n_lines, std::max<Index>(48, 4'000 / matrix.rows()), [&](const Chunk &chunk) {
      // In a short step, only nearby cells matter.
      for (Index row = 0; row < matrix.rows(); row += band_rows) {
        const auto rows = matrix.middleRows(row, std::min(band_rows, matrix.rows() - row));
        Index first = 0;
        Index end = matrix.cols();
        while (first < row && rows(0, first) == 0 && rows(rows.rows() - 1, first) == 0)
          ++first;
        while (end > row + rows.rows() && rows(0, end - 1) == 0 &&
               rows(rows.rows() - 1, end - 1) == 0)
          --end;
        result.block(chunk.first, row, chunk.size, rows.rows()).noalias() =
            lines.block(first, chunk.first, end - first, chunk.size).transpose() *
            rows.middleCols(first, end - first).transpose();
      }
    });
    cube.swap(turned);
  }
  values(places) = cube;
}

} // namespace rhoflow
