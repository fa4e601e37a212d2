#include "solvers/liouville/picture_grid.h"

#include "solvers/numerics/parallel.h"

#include <numeric>

namespace rhoflow {
namespace {

/// Nearly all of the mass, but no long thin tail.
Interval bulk(const VectorView &positions, const Vector &weights) {
  std::vector<Index> order(positions.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, {}, [&](Index i) { return positions[i]; });
  const auto quantile = [&](double share) {
    for (const Index i : order)
      if ((share -= weights[i]) <= 0)
        return positions[i];
    return positions[order.back()];
  };
  const Interval body{quantile(0.01), quantile(0.99)};
  const Interval most{std::max(quantile(1e-4), body.at(-1)),
                      std::min(quantile(1 - 1e-4), body.at(2))};
  return {most.at(-0.08), most.at(1.08)};
}

/// The three nodes along one axis that share a point, and their shares.
struct Stencil {
  std::array<Index, 3> nodes{};
  std::array<double, 3> shares{1, 0, 0};

  Stencil() = default;
  Stencil(double position, Interval range, Index n_points, bool periodic) {
    const Index n_cells = n_points - 1;
    double s = (position - range.lower) / range.width();
    s = (periodic ? s - std::floor(s) : s) * n_cells;
    if (!periodic && !(s >= 0.5 && s < n_cells - 0.5)) {
      shares[0] = 0;
      return;
    }
    const auto nearest =
        static_cast<Index>(s + 0.5); // NOLINT(bugprone-incorrect-roundings): s >= 0
    const double f = s - nearest;
    shares = {(0.5 - f) * (0.5 - f) / 2, 0.75 - f * f, (0.5 + f) * (0.5 + f) / 2};
    nodes = {nearest == 0 ? n_cells - 1 : nearest - 1, nearest,
             nearest == n_cells ? 1 : nearest + 1};
  }
};

} // namespace

std::vector<PictureGrid> PictureGrid::for_frames(const Survey &survey) {
  const MeanFieldProblem &problem = survey.model.problem;
  const unsigned dimension = problem.dimension();
  const auto frame_times = problem.frame_times();
  std::vector<PictureGrid> grids;
  Box shared(dimension, Interval::empty());
  for (const auto &[time, points] : survey.snapshots)
    if (std::ranges::binary_search(frame_times, time)) {
      PictureGrid &frame = grids.emplace_back();
      frame.grid.n_points.assign(dimension, dimension == 2 ? 145 : 45);
      for (unsigned axis = 0; axis < dimension; ++axis) {
        const bool periodic = problem.is_periodic(axis);
        Interval own = periodic ? problem.domain[axis] : bulk(points.col(axis), survey.weights);
        const double blur = periodic ? 0 : 3 * survey.noise_spread();
        own = {own.lower - blur, own.upper + blur};
        frame.periodic.push_back(periodic);
        frame.grid.box.push_back(own);
        shared[axis].include(own.lower);
        shared[axis].include(own.upper);
      }
    }
  for (PictureGrid &frame : grids)
    for (unsigned axis = 0; axis < dimension; ++axis)
      if (Interval &own = frame.grid.box[axis]; !(own.width() < shared[axis].width() / 5))
        own = shared[axis];
      else if (const double least = 1e-9 * survey.model.lengths[axis]; own.width() < least)
        own = {own.lower - least, own.upper + least};
  return grids;
}

Matrix PictureGrid::points() const {
  std::vector<Vector> lines;
  lines.reserve(grid.box.size());
  for (std::size_t axis = 0; axis < grid.box.size(); ++axis)
    lines.emplace_back(
        Vector::LinSpaced(grid.n_points[axis], grid.box[axis].lower, grid.box[axis].upper));
  return tensor_points(lines);
}

Vector PictureGrid::weights() const {
  std::vector<Vector> lines;
  for (std::size_t axis = 0; axis < grid.box.size(); ++axis) {
    const Index n_cells = grid.n_points[axis] - 1;
    Vector &line =
        lines.emplace_back(Vector::Constant(n_cells + 1, grid.box[axis].width() / n_cells));
    line[0] /= 2;
    line[n_cells] /= 2;
  }
  return tensor_points(lines).rowwise().prod();
}

Vector PictureGrid::deposit(const PointsView &points, const VectorView &weights) const {
  const Index dimension = points.cols();
  const Index n = grid.n_points[0];
  const std::array strides{Index{1}, n, n * n};
  const std::size_t chunk_size = n_chunks(points.rows(), 4);
  Matrix parts = Matrix::Zero(strides[dimension - 1] * n, n_chunks(points.rows(), chunk_size));
  for_each_chunk(points.rows(), chunk_size, [&](const Chunk &chunk) {
    double *const masses = parts.col(chunk.index).data();
    std::array<Stencil, 3> along;
    for (std::size_t i = chunk.first; i < chunk.first + chunk.size; ++i) {
      for (Index axis = 0; axis < dimension; ++axis)
        along[axis] = Stencil(points(i, axis), grid.box[axis], n, periodic[axis]);
      for (int c = 0; c < (dimension == 3 ? 3 : 1); ++c)
        for (int b = 0; b < 3; ++b) {
          double *const row =
              masses + along[1].nodes[b] * strides[1] + along[2].nodes[c] * strides[2];
          const double mass = weights[i] * along[1].shares[b] * along[2].shares[c];
          for (int a = 0; a < 3; ++a)
            row[along[0].nodes[a]] += mass * along[0].shares[a];
        }
    }
  });

  Vector masses = parts.rowwise().sum();
  for (Index axis = 0; axis < dimension; ++axis)
    for (Index i = 0; periodic[axis] && i < masses.size(); ++i)
      if (i / strides[axis] % n == 0) {
        double &twin = masses[i + (n - 1) * strides[axis]];
        masses[i] = twin = (masses[i] + twin) / 2;
      }
  return masses.cwiseQuotient(this->weights());
}

} // namespace rhoflow
