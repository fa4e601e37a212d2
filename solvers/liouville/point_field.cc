#include "solvers/liouville/point_field.h"

#include "solvers/formula/phrases.h"
#include "solvers/numerics/parallel.h"

#include <format>
#include <ranges>

namespace rhoflow {
namespace {

constexpr double max_table_entries = 3e7;

/// Holds all but the outermost few visited points, with a margin.
Interval usual_range(Vector positions, double length) {
  std::ranges::sort(positions);
  const Index n_left_out = positions.size() / 1000;
  const Interval range{positions[n_left_out], positions[positions.size() - 1 - n_left_out]};
  const double margin = 0.15 * range.width() + 0.01 * length;
  return {range.lower - margin, range.upper + margin};
}

/// The spacing along `axis` at which splines hold typical fields to `accuracy`. Such fields are
/// far smoother than a unit with a kink, when there are many inputs.
double spacing_for(const Modes &modes, const Matrix &visited, Index axis, double start,
                   double accuracy) {
  Matrix residuals(modes.size(), 9);
  residuals << modes.target, modes.values(visited.bottomRows(8)).transpose();
  residuals = finite_or_zero(residuals);
  for (auto residual : residuals.colwise())
    residual.normalize();
  const Matrix weights = modes.from_skeleton.transpose() * residuals;
  const auto fields = [&](double offset) -> Matrix {
    Matrix y = visited.topRows(128);
    y.col(axis).array() += offset;
    return modes.unit.values(y, modes.skeleton) * weights;
  };
  const Matrix centre = fields(0);
  double spacing = start;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const Matrix fourth_difference = fields(-2 * spacing) + fields(2 * spacing) -
                                     4 * (fields(-spacing) + fields(spacing)) + 6 * centre;
    const double excess =
        fourth_difference.cwiseAbs().sum() / centre.cwiseAbs().sum() / 20 / accuracy;
    if (!(excess > 1))
      break;
    spacing *= 0.95 * std::pow(excess, -0.25);
  }
  return spacing;
}

double direct_cost(const Modes &modes, Index n_points) {
  return 0.15 * modes.unit.cost() * modes.skeleton.rows() * n_points;
}

double grid_cost(double n_coefficients, Index n_axes, const Modes &modes, Index n_points) {
  return (n_axes == 1 ? 4.0 : 12.0) * n_points + 0.5 * n_coefficients * (modes.size() + 2);
}

/// Large enough to outweigh a chunk's own copy of the grid.
std::size_t chunk_size(const std::optional<SplineGrid> &grid) {
  return grid ? std::max<Index>(16384, 2 * grid->size()) : 256;
}

} // namespace

PointField::PointField(const MeanFieldModel &model, std::shared_ptr<const Modes> modes_,
                       const Matrix &visited, double accuracy, Index n_points)
    : modes(std::move(modes_)), accuracy(accuracy), model(model) {
  std::vector<SplineGrid::Axis> axes;
  double n_coefficients = 1;
  for (Index axis = 0; axis < visited.cols(); ++axis) {
    const bool periodic = model.problem.is_periodic(axis);
    const double length = model.lengths[axis];
    const Interval range =
        periodic ? model.problem.domain[axis] : usual_range(visited.col(axis), length);
    const double spacing = spacing_for(*modes, visited, axis, length / 3, accuracy);
    const double n_cells = std::clamp(std::ceil(range.width() / spacing), 4.0, max_table_entries);
    n_coefficients *= n_cells + 3;
    axes.push_back({range, static_cast<Index>(n_cells), periodic});
  }
  if (!(n_coefficients * modes->size() <= max_table_entries) ||
      grid_cost(n_coefficients, axes.size(), *modes, n_points) > direct_cost(*modes, n_points))
    return;

  grid.emplace(axes);
  const Matrix sample_points = grid->sample_points();
  Matrix samples(sample_points.rows(), modes->size());
  for_each_chunk(samples.rows(), 128, [&](const Chunk &chunk) {
    samples.middleRows(chunk.first, chunk.size) =
        modes->values(sample_points.middleRows(chunk.first, chunk.size));
  });
  mode_coefficients.resize(grid->size(), modes->size());
  for (Index k = 0; k < modes->size(); ++k)
    mode_coefficients.col(k) = grid->coefficients(samples.col(k));
  if (!mode_coefficients.allFinite())
    grid.reset();
}

Vector PointField::residual(const PointsView &points, const VectorView &weights,
                            const Team &team) const {
  const Index n_parameters = points.cols() - 1;
  const Index n_parts = n_chunks(points.rows(), chunk_size(grid));
  Matrix at_skeleton = Matrix::Zero(modes->skeleton.rows(), n_parts);
  std::vector<Vector> on_grid(n_parts);
  for_each_chunk(points.rows(), chunk_size(grid), [&](const Chunk &chunk) {
    const auto part = points.middleRows(chunk.first, chunk.size);
    const auto y = part.leftCols(n_parameters);
    const Vector signed_weights =
        weights.segment(chunk.first, chunk.size).cwiseProduct(part.col(n_parameters));
    std::vector<Index> strays;
    if (grid)
      on_grid[chunk.index] = grid->deposit(y, signed_weights, strays);
    else
      at_skeleton.col(chunk.index) = model.outputs(y, signed_weights, modes->skeleton);
    if (!strays.empty())
      at_skeleton.col(chunk.index) =
          model.outputs(y(strays, Eigen::all), signed_weights(strays), modes->skeleton);
  });

  Vector output = Vector::Zero(modes->size());
  if (!at_skeleton.isZero(0))
    output.noalias() += modes->from_skeleton * at_skeleton.rowwise().sum();
  if (grid)
    output.noalias() += mode_coefficients.transpose() * sum_in_order(on_grid);
  return team.sums(std::move(output)) - modes->target;
}

void PointField::direct_gather(const Vector &residual, const PointsView &y,
                               Eigen::Ref<Matrix> result) const {
  const Vector weights = modes->from_skeleton.transpose() * residual;
  result.setZero();
  // A few inputs at a time, so that the tables stay in the cache.
  for (Index first = 0; first < weights.size(); first += 64) {
    const Index n = std::min<Index>(64, weights.size() - first);
    const auto tables = modes->unit.values_and_gradient(y, modes->skeleton.middleRows(first, n));
    for (Index k = 0; k < result.cols(); ++k)
      result.col(k).noalias() += tables[(k + 1) % tables.size()] * weights.segment(first, n);
  }
}

void PointField::velocity(const Vector &residual, const PointsView &points,
                          Eigen::Ref<Matrix> result) const {
  const Index n_parameters = points.cols() - 1;
  // With the sign turned, what is gathered is -grad U and -U.
  const Vector downhill = -residual;
  const Vector coefficients = grid ? Vector(mode_coefficients * downhill) : Vector();

  for_each_chunk(points.rows(), grid ? 16384 : chunk_size(grid), [&](const Chunk &chunk) {
    const auto part = points.middleRows(chunk.first, chunk.size);
    const auto y = part.leftCols(n_parameters);
    auto velocities = result.middleRows(chunk.first, chunk.size);
    std::vector<Index> strays;
    if (grid)
      grid->gather(coefficients, y, velocities, strays);
    else
      direct_gather(downhill, y, velocities);
    if (!strays.empty()) {
      Matrix far(strays.size(), points.cols());
      direct_gather(downhill, y(strays, Eigen::all), far);
      velocities(strays, Eigen::all) = far;
    }
    for (Index axis = 0; axis < n_parameters; ++axis)
      velocities.col(axis).array() *= part.col(n_parameters).array();
  });
}

double PointField::cost(Index n_points) const {
  const double stepping = 1.0 * model.problem.dimension() * n_points;
  return stepping + (grid ? grid_cost(grid->size(), grid->axes.size(), *modes, n_points)
                          : direct_cost(*modes, n_points));
}

std::string PointField::description() const {
  std::vector<Index> n_cells;
  if (grid)
    for (const auto &axis : grid->axes)
      n_cells.push_back(axis.n_cells);
  return std::format(
      "{} modes, {}", modes->size(),
      grid ? std::format("on {} spline cells", joined(n_cells | std::views::transform([](auto n) {
                                                        return std::to_string(n);
                                                      }),
                                                      " x "))
           : "evaluated at each point");
}

} // namespace rhoflow
