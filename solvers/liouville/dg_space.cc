#include "solvers/liouville/dg_space.h"

#include "solvers/formula/simd.h"
#include "solvers/liouville/dg_line_samples.h"
#include "solvers/numerics/element_tables.h"
#include "solvers/numerics/parallel.h"

#include <map>

namespace rhoflow {
namespace {

Vector on_cell(const Vector &reference, Interval cell) {
  return cell.lower + cell.width() * reference.array();
}

} // namespace

LineElement::LineElement(unsigned degree)
    : nodes(as_vector(gauss_element(degree).nodes)),
      weights(as_vector(gauss_element(degree).weights)),
      slopes(Eigen::Map<const Matrix>(gauss_element(degree).slopes.data(), degree + 1, degree + 1)
                 .transpose()),
      ends(values(Eigen::Vector2d(0, 1))) {}

Matrix LineElement::values(const VectorView &positions) const {
  Matrix products = Matrix::Ones(positions.size(), nodes.size());
  for (Index i = 0; i < nodes.size(); ++i)
    for (Index j = 0; j < nodes.size(); ++j)
      if (j != i)
        products.col(i).array() *= (positions.array() - nodes[j]) / (nodes[i] - nodes[j]);
  return products;
}

void DgSpace::make_own_columns(const Team &ranks, bool keeps_rows) {
  const std::array<Index, 2> counts{mesh.n_cells(0), n_whole_columns() / mesh.n_cells(0)};
  const Index unit = keeps_rows && dimension() == 3 ? counts[0] : 1;
  team = n_whole_columns() / unit >= ranks.size ? &ranks : &Team::alone();
  const Chunk share = team->share_of(n_whole_columns() / unit);
  first_column = share.first * unit;
  columns.resize(share.size * unit);

  std::map<std::size_t, std::vector<Index *>> ghost_users;
  for (Index i = first_column; Column &column : columns) {
    column.cell = {i % counts[0], i / counts[0]};
    for (unsigned axis = 0; axis + 1 < dimension(); ++axis)
      for (const Index side : {0, 1}) {
        const Index next = column.cell[axis] + 2 * side - 1;
        const Index wrapped = (next + counts[axis]) % counts[axis];
        const Index other = i + (wrapped - column.cell[axis]) * (axis == 0 ? 1 : counts[0]);
        Index &neighbour = column.neighbours[axis][side] = other - first_column;
        if (next != wrapped && !mesh.periodic[axis])
          neighbour = wall;
        else if (neighbour < 0 || neighbour >= n_columns())
          ghost_users[other].push_back(&neighbour);
      }
    ++i;
  }
  std::vector<std::size_t> ghosts;
  ghosts.reserve(ghost_users.size());
  for (const auto &[ghost, users] : ghost_users) {
    for (Index *neighbour : users)
      *neighbour = n_columns() + n_ghosts;
    ghosts.push_back(ghost);
    ++n_ghosts;
  }
  halo = team->halo(n_columns(), ghosts, column_size());
}

Vector DgSpace::ghosts_of(const double *values) const {
  Vector ghosts(n_ghosts * column_size());
  halo->update_ghosts(values, ghosts.data());
  return ghosts;
}

Matrix DgSpace::on_all_y_nodes(const Matrix &own) const {
  Matrix all = Matrix::Zero(n_whole_columns() * n_y_nodes, own.cols());
  all.middleRows(first_column * n_y_nodes, own.rows()) = own;
  return team->sums(std::move(all));
}

DgSpace::DgSpace(PhaseMesh mesh_, unsigned degree, const Team &ranks, bool keeps_rows)
    : mesh(std::move(mesh_)), element(degree), n_nodes(degree + 1),
      n_y_nodes(dimension() == 2 ? n_nodes : n_nodes * n_nodes), n_lanes(simd::n_lanes()),
      n_batches(n_chunks(mesh.n_cells(dimension() - 1), n_lanes)), team(&ranks) {
  make_own_columns(ranks, keeps_rows);
  const unsigned c_axis = dimension() - 1;
  y_nodes = {Matrix(n_columns() * n_y_nodes, c_axis), Vector(n_columns() * n_y_nodes)};
  for (Index i = 0; i < n_columns(); ++i) {
    std::vector<Vector> nodes;
    std::vector<Vector> weights;
    for (unsigned axis = 0; axis < c_axis; ++axis) {
      const Interval cell = mesh.cell(axis, columns[i].cell[axis]);
      nodes.push_back(on_cell(element.nodes, cell));
      weights.emplace_back(cell.width() * element.weights);
    }
    y_nodes.points.middleRows(i * n_y_nodes, n_y_nodes) = tensor_points(nodes);
    y_nodes.weights.segment(i * n_y_nodes, n_y_nodes) = tensor_points(weights).rowwise().prod();
  }

  c_nodes.resize(n_nodes * n_lanes, n_batches);
  c_weights.resize(n_nodes * n_lanes, n_batches);
  c_inverse_widths.resize(n_batches * n_lanes);
  for (Index i = 0; i < c_inverse_widths.size(); ++i) {
    const bool is_real = i < mesh.n_cells(c_axis);
    const Interval cell = mesh.cell(c_axis, std::min(i, mesh.n_cells(c_axis) - 1));
    const auto rows = Eigen::seqN(i % n_lanes, n_nodes, n_lanes);
    c_nodes(rows, i / n_lanes) = on_cell(element.nodes, cell);
    c_weights(rows, i / n_lanes) = (is_real ? cell.width() : 0) * element.weights;
    c_inverse_widths[i] = is_real ? 1 / cell.width() : 0;
  }
}

WeightedPoints DgSpace::column_nodes(Index column) const {
  WeightedPoints nodes{Matrix(column_size(), dimension()), Vector(column_size())};
  const Index run = c_nodes.rows();
  for (Index batch = 0; batch < n_batches; ++batch)
    for (Index j = 0; j < n_y_nodes; ++j) {
      const Index first = (batch * n_y_nodes + j) * run;
      const Index y_node = column * n_y_nodes + j;
      for (unsigned axis = 0; axis + 1 < dimension(); ++axis)
        nodes.points.col(axis).segment(first, run).setConstant(y_nodes.points(y_node, axis));
      nodes.points.col(dimension() - 1).segment(first, run) = c_nodes.col(batch);
      nodes.weights.segment(first, run) = y_nodes.weights[y_node] * c_weights.col(batch);
    }
  return nodes;
}

Box DgSpace::cell_box(Index column, Index c_cell) const {
  Box box;
  for (unsigned axis = 0; axis < dimension(); ++axis)
    box.push_back(mesh.cell(axis, axis + 1 < dimension() ? columns[column].cell[axis] : c_cell));
  return box;
}

void DgSpace::represent(const Formula &formula, std::span<double> values) const {
  const Evaluator evaluator(formula);
  parallel_for(n_columns(), [&](std::size_t column) {
    const WeightedPoints nodes = column_nodes(column);
    Eigen::Map<Vector>(&values[column * column_size()], column_size()) =
        (nodes.weights.array() > 0).select(evaluate(evaluator, nodes.points), 0);
  });
  project_rough_cells(formula, values);
}

Matrix DgSpace::moments(std::span<const double> values) const {
  std::vector<Matrix> powers;
  for (Index batch = 0; batch < n_batches; ++batch) {
    const auto weights = c_weights.col(batch).array();
    const auto c = c_nodes.col(batch).array();
    powers.emplace_back(c.size(), 3) << weights, weights * c, weights * c * c;
  }
  Matrix sums = Matrix::Zero(y_nodes.weights.size(), 3);
  for_each_chunk(n_columns(), 4 * columns_per_task(), [&](const Chunk &chunk) {
    for (std::size_t column = chunk.first; column < chunk.first + chunk.size; ++column)
      for (Index batch = 0; batch < n_batches; ++batch) {
        const double *const cells = &values[index(column, 0, batch * n_lanes, 0)];
        simd::dispatch([&, run = c_nodes.rows()](auto lanes) {
          for (Index j = 0; j < n_y_nodes; ++j) {
            std::array<simd::Pack<lanes>, 3> own{};
            for (Index k = 0; k < run; k += lanes)
              for (Index power = 0; power < 3; ++power)
                own[power] += simd::load<lanes>(cells + j * run + k) *
                              simd::load<lanes>(&powers[batch](k, power));
            for (Index power = 0; power < 3; ++power)
              sums(column * n_y_nodes + j, power) += simd::sum(own[power]);
          }
        });
      }
  });
  return y_nodes.weights.asDiagonal() * sums;
}

void DgSpace::add_times_c(const Vector &heights, Vector &values) const {
  simd::dispatch([&, run = c_nodes.rows(), n_heights = n_y_nodes](auto lanes) {
    double *to = values.data();
    for (Index column = 0; column < n_columns(); ++column)
      for (Index batch = 0; batch < n_batches; ++batch) {
        const double *const c = c_nodes.col(batch).data();
        const double *const own_heights = heights.data() + column * n_heights;
        for (Index j = 0; j < n_heights; ++j)
          for (Index k = 0; k < run; k += lanes, to += lanes)
            simd::store(to, simd::load<lanes>(to) + own_heights[j] * simd::load<lanes>(c + k));
      }
  });
}

Vector DgSpace::weights() const {
  Vector all(size());
  for (Index column = 0; column < n_columns(); ++column)
    all.segment(column * column_size(), column_size()) = column_nodes(column).weights;
  return all;
}

Vector DgSpace::derivative(const VectorView &values, unsigned axis) const {
  const bool is_c = axis + 1 == dimension();
  const Index stride = n_lanes * (is_c ? 1 : (axis == 0 ? n_nodes : n_nodes * n_nodes));
  Vector result(size());
  for (Index first = 0; first < size(); first += stride * n_nodes) {
    Eigen::Map<Matrix> lines(&result[first], stride, n_nodes);
    lines = Eigen::Map<const Matrix>(values.data() + first, stride, n_nodes)
                .lazyProduct(element.slopes.transpose());
    if (is_c)
      lines.array().colwise() *=
          c_inverse_widths.segment(first / batch_size() % n_batches * n_lanes, n_lanes).array();
    else
      lines /= mesh.cell(axis, columns[first / column_size()].cell[axis]).width();
  }
  return result;
}

Vector DgSpace::sample(std::span<const double> values, const UniformGrid &grid) const {
  std::vector<LineSamples> lines;
  lines.reserve(dimension());
  for (unsigned axis = 0; axis < dimension(); ++axis)
    lines.emplace_back(
        *this, axis,
        Vector::LinSpaced(grid.n_points[axis], grid.box[axis].lower, grid.box[axis].upper));
  const Index n_first = grid.n_points[0];
  const Index n_second = dimension() == 3 ? grid.n_points[1] : 1;
  const Index n_c_cells = mesh.n_cells(dimension() - 1);
  Matrix samples = Matrix::Zero(n_first * n_second, grid.n_points.back());
  parallel_for(samples.rows(), [&](std::size_t row) {
    const Index first = lines[0].cells[row % n_first];
    const Index second = dimension() == 3 ? lines[1].cells[row / n_first] : 0;
    const Index column = first + mesh.n_cells(0) * second - first_column;
    if (first < 0 || second < 0 || column < 0 || column >= n_columns())
      return;
    Matrix along_c = Matrix::Zero(n_nodes, n_c_cells);
    for (Index j = 0; j < n_y_nodes; ++j) {
      const double weight = lines[0].basis(row % n_first, j % n_nodes) *
                            (dimension() == 3 ? lines[1].basis(row / n_first, j / n_nodes) : 1);
      for (Index cell = 0; cell < n_c_cells; ++cell)
        for (Index k = 0, at = index(column, j, cell, 0); k < n_nodes; ++k)
          along_c(k, cell) += weight * values[at + k * n_lanes];
    }
    for (Index i = 0; i < samples.cols(); ++i)
      if (const Index cell = lines.back().cells[i]; cell >= 0)
        samples(row, i) = lines.back().basis.row(i).dot(along_c.col(cell));
  });
  return team->sums(std::move(samples)).reshaped();
}

} // namespace rhoflow
