#include "solvers/liouville/dg_operator.h"

#include "solvers/numerics/parallel.h"

namespace rhoflow {
namespace {

/// Both columns at a face get the very same points, so that their fluxes cancel exactly.
Matrix face_nodes(const DgSpace &space, Index column, unsigned axis, Index side) {
  const Index n = space.n_nodes;
  const Index n_face_nodes = space.n_y_nodes / n;
  Matrix nodes = space.y_nodes.points(
      Eigen::seqN(column * space.n_y_nodes, n_face_nodes, axis == 0 ? n : 1), Eigen::all);
  const Index edge = space.columns[column].cell[axis] + side;
  const bool is_seam = space.mesh.periodic[axis] && edge == space.mesh.n_cells(axis);
  nodes.col(axis).setConstant(space.mesh.edges[axis][is_seam ? 0 : edge]);
  return nodes;
}

/// The spacing of the nodes along an axis, made continuous so that both sides of a face agree.
double node_spacing(const DgSpace &space, unsigned axis, double position) {
  const auto &edges = space.mesh.edges[axis];
  const Index last = space.mesh.n_cells(axis) - 1;
  const Index i =
      std::upper_bound(edges.begin() + 1, edges.end() - 1, position) - edges.begin() - 1;
  const auto width = [&](Index k) {
    return space.mesh.cell(axis, std::clamp<Index>(k, 0, last)).width();
  };
  const double share = (position - edges[i]) / width(i);
  return (width(i) + (1 - share) * width(i - 1) + share * width(i + 1)) / (2 * space.n_nodes);
}

/// Nodal DG is unstable where the velocity jumps inside a cell, as a ReLU unit's does on a few
/// inputs. Averaging its gradient over a few nodes cures that, and its error shrinks with the mesh.
void blur_gradient(const DgSpace &space, const Modes &modes, const Matrix &points,
                   std::vector<Matrix> &g) {
  constexpr Index n_offsets = 55;
  const Matrix reach = Matrix::NullaryExpr(points.rows(), points.cols(), [&](Index i, Index axis) {
    return 1.5 * node_spacing(space, axis, points(i, axis));
  });
  std::vector<Matrix> sums(g.size(), Matrix::Zero(points.rows(), modes.skeleton.rows()));
  double total = 0;
  for (Index k = -(n_offsets / 2); k <= n_offsets / 2; ++k) {
    // A Fibonacci lattice, which is symmetric about the origin.
    const std::array<double, 2> place{1.0 * k, std::remainder(34.0 * k, n_offsets)};
    const Vector used = Vector::NullaryExpr(
        points.cols(), [&](Index axis) { return place.at(axis) * 2 / n_offsets; });
    const double weight = (1 - used.array().square()).square().prod();
    const auto shifted =
        modes.unit.values_and_gradient(points + reach * used.asDiagonal(), modes.skeleton);
    for (std::size_t i = 1; i < g.size(); ++i)
      sums[i] += weight * shifted[i];
    total += weight;
  }
  for (std::size_t i = 1; i < g.size(); ++i)
    g[i] = sums[i] * modes.from_skeleton.transpose() / total;
}

} // namespace

DgOperator::DgOperator(const DgSpace &space, const Modes &modes, const TrainingNoise &noise)
    : space(space), modes(modes), layout(space),
      field_table(modes.size(), space.n_columns() * layout.size()),
      moment_table(modes.size(), space.y_nodes.weights.size()) {
  if (noise.is_present())
    diffusion.emplace(space, noise);
  const Index n = layout.n_y_nodes;
  const Index n_face = layout.n_face_nodes;
  parallel_for(space.n_columns(), [&](std::size_t column) {
    Matrix points(n + 2 * layout.n_axes * n_face, layout.n_axes);
    points.topRows(n) = space.y_nodes.points.middleRows(column * n, n);
    for (Index face = 0; face < 2 * layout.n_axes; ++face)
      points.middleRows(n + face * n_face, n_face) = face_nodes(space, column, face / 2, face % 2);
    std::vector<Matrix> g = modes.values_and_gradient(points);
    // With many inputs, each jump is tiny and the field is smooth on the scale of the mesh.
    if (!modes.unit.is_smooth && modes.skeleton.rows() <= 256)
      blur_gradient(space, modes, points, g);

    auto table = field_table.middleCols(column * layout.size(), layout.size());
    table.leftCols(n) = -g[0].topRows(n).transpose();
    for (Index axis = 0; axis < layout.n_axes; ++axis) {
      table.middleCols(layout.slopes(axis), n) = -g[1 + axis].topRows(n).transpose();
      table.middleCols(layout.face_slopes(axis, 0), 2 * n_face) =
          -g[1 + axis].middleRows(n + 2 * axis * n_face, 2 * n_face).transpose();
    }
    moment_table.middleCols(column * n, n) =
        g[0].topRows(n).transpose() * space.y_nodes.weights.segment(column * n, n).asDiagonal();
  });
}

Vector DgOperator::residual(std::span<const double> density) const {
  const Vector signed_density = space.moments(density).col(1).cwiseQuotient(space.y_nodes.weights);
  return space.team->sums<Vector>(moment_table * signed_density) - modes.target;
}

std::function<void(Vector &)> DgOperator::half_step(double length, bool adjoint) const {
  if (!diffusion)
    return [](Vector &) {};
  return [this, adjoint, half = diffusion->propagator(length / 2)](Vector &values) {
    diffusion->apply(*half, adjoint, values);
  };
}

Vector DgOperator::apply(const Vector &residual, DgStage stage) const {
  const Vector ghosts = space.ghosts_of(stage.in);
  stage.ghosts = ghosts.data();
  const std::size_t task_size = space.columns_per_task();
  const Index n = layout.n_y_nodes;
  Matrix parts(modes.size(), n_chunks(space.n_columns(), task_size));
  for_each_chunk(space.n_columns(), task_size, [&](const Chunk &chunk) {
    const Vector field =
        field_table.middleCols(chunk.first * layout.size(), chunk.size * layout.size())
            .transpose() *
        residual;
    Vector signed_density(chunk.size * n);
    for (std::size_t i = 0; i < chunk.size; ++i) {
      const double *const own = &field[i * layout.size()];
      advect_column(space, chunk.first + i, {own, own}, stage, &signed_density[i * n]);
    }
    parts.col(chunk.index).noalias() =
        moment_table.middleCols(chunk.first * n, chunk.size * n) * signed_density;
  });
  return space.team->sums<Vector>(parts.rowwise().sum()) - modes.target;
}

double DgOperator::stable_step(const Vector &residual) const {
  const Vector speeds = (field_table.transpose() * residual).cwiseAbs();
  const double largest_c = space.c_nodes.cwiseAbs().maxCoeff();
  const double finest_c = space.c_inverse_widths.maxCoeff();
  double fastest = 0;
  for (Index column = 0; column < space.n_columns(); ++column) {
    const auto own = speeds.segment(column * layout.size(), layout.size());
    double crossings = own.head(layout.n_y_nodes).maxCoeff() * finest_c;
    for (Index axis = 0; axis < layout.n_axes; ++axis)
      crossings += largest_c * own.segment(layout.slopes(axis), layout.n_y_nodes).maxCoeff() /
                   space.mesh.cell(axis, space.columns[column].cell[axis]).width();
    fastest = std::max(fastest, crossings);
  }
  // A fit to the stability limits of upwind DG for degrees 1 to 7, with a margin.
  return 2 / std::pow(space.n_nodes, 1.7) / space.team->max(fastest);
}

} // namespace rhoflow
