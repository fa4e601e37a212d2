#include "solvers/liouville/dean_kicks.h"

#include "solvers/numerics/parallel.h"

#include <Eigen/QR>

namespace rhoflow {

DeanKicks::DeanKicks(const Survey &survey, const PointField &field, const SharedNoise &noise,
                     std::uint64_t path_number)
    : model(survey.model), field(field), noise(noise), path(noise.path(path_number)),
      inputs(to_matrix(path.examples.inputs)) {
  if (!model.unit.is_smooth)
    return;
  // A fit on the visited units. The ridge tames modes that are only round-off.
  const Index n_modes = field.modes->size();
  const Matrix y = survey.visited.topRows(std::min(survey.visited.rows(), 768 + 4 * n_modes));
  Matrix modes = Matrix::Zero(y.rows() + n_modes, n_modes);
  modes.topRows(y.rows()) = finite_or_zero(field.modes->values(y));
  modes.bottomRows(n_modes).diagonal().setConstant(1e-14 * modes.norm());
  Matrix units = Matrix::Zero(modes.rows(), inputs.rows());
  units.topRows(y.rows()) = finite_or_zero(model.unit.values(y, inputs));
  input_functions = modes.householderQr().solve(units);
}

Matrix DeanKicks::displacement(const std::vector<double> &increments, const Vector &residual,
                               const PointsView &points, const Vector &weights,
                               const Team &team) const {
  const Index c_axis = points.cols() - 1;
  const Vector outputs =
      model.unit.is_smooth
          ? Vector(input_functions.transpose() * (residual + field.modes->target))
          : team.sums(model.outputs(points.leftCols(c_axis),
                                    weights.cwiseProduct(points.col(c_axis)), inputs));
  const Vector misses =
      (outputs - as_vector(path.examples.targets)).cwiseProduct(as_vector(increments));
  Matrix moves(points.rows(), points.cols());
  if (model.unit.is_smooth) {
    field.velocity(input_functions * misses, points, moves);
    return moves;
  }
  for_each_chunk(points.rows(), 128, [&](const Chunk &chunk) {
    const auto part = points.middleRows(chunk.first, chunk.size);
    const auto tables = model.unit.values_and_gradient(part.leftCols(c_axis), inputs);
    auto own = moves.middleRows(chunk.first, chunk.size);
    own.col(c_axis) = -tables[0] * misses;
    for (Index axis = 0; axis < c_axis; ++axis)
      own.col(axis) = -part.col(c_axis).cwiseProduct(tables[axis + 1] * misses);
  });
  return moves;
}

double DeanKicks::apply(ExplicitStepper &stepper, const Vector &residual, const Vector &weights,
                        const Team &team) const {
  std::size_t next = noise.first_from(stepper.time());
  if (next < noise.intervals.size() && noise.intervals[next].kick_time == stepper.time()) {
    const Eigen::Map<const Matrix> points(stepper.state().data(), weights.size(),
                                          model.problem.dimension());
    stepper.jump_by(
        displacement(path.weights(noise.intervals[next++]), residual, points, weights, team)
            .reshaped());
  }
  return next < noise.intervals.size() ? noise.intervals[next].kick_time : infinity;
}

Matrix DeanKicks::observed(double time, const PointsView &points, const Vector &weights,
                           const Team &team) const {
  const auto lag = noise.lag(path, time);
  if (!lag)
    return points;
  return points + displacement(*lag, field.residual(points, weights, team), points, weights, team);
}

double DeanKicks::work(double time, Index n_points) const {
  const double each = model.unit.is_smooth ? field.cost(n_points) / 2
                                           : 0.2 * model.unit.cost() * inputs.rows() * n_points;
  return noise.first_from(time) * (each + 100.0 * inputs.rows());
}

} // namespace rhoflow
