#include "solvers/liouville/trajectory.h"

#include "solvers/numerics/parallel.h"

namespace rhoflow {

UnitMeasure UnitMeasure::of_points(const PointsView &points, const VectorView &weights) {
  const auto c = points.col(points.cols() - 1);
  UnitMeasure units{points.leftCols(points.cols() - 1), Matrix(points.rows(), 3)};
  units.moments << weights, weights.cwiseProduct(c), weights.cwiseProduct(c.cwiseAbs2());
  return units;
}

Matrix UnitMeasure::kernel(const Modes &modes, Index n_modes) const {
  constexpr std::size_t chunk_size = 1024;
  const auto to_modes = modes.from_skeleton.topRows(n_modes).transpose();
  Matrix parts = Matrix::Zero(n_modes * n_modes, n_chunks(y.rows(), chunk_size));
  for_each_chunk(y.rows(), chunk_size, [&](const Chunk &chunk) {
    const auto tables =
        modes.unit.values_and_gradient(y.middleRows(chunk.first, chunk.size), modes.skeleton);
    for (std::size_t k = 0; k < tables.size(); ++k) {
      const Matrix table = tables[k] * to_modes;
      const Matrix weighted =
          moments.col(k == 0 ? 0 : 2).segment(chunk.first, chunk.size).asDiagonal() * table;
      parts.col(chunk.index) += (table.transpose() * weighted).reshaped();
    }
  });
  return parts.rowwise().sum().reshaped(n_modes, n_modes);
}

void History::add(double time, const Vector &residual) {
  times.push_back(time);
  residuals.push_back(residual);
}

TimeStencil cubic_stencil(std::span<const double> times, double time) {
  const Index n = std::min<Index>(4, times.size());
  const Index after = std::ranges::upper_bound(times, time) - times.begin();
  TimeStencil stencil{std::clamp<Index>(after - 2, 0, times.size() - n), Vector::Ones(n)};
  const auto nodes = times.subspan(stencil.first, n);
  for (Index i = 0; i < n; ++i)
    for (Index j = 0; j < n; ++j)
      stencil.weights[i] *= j == i ? 1 : (time - nodes[j]) / (nodes[i] - nodes[j]);
  return stencil;
}

Vector History::at(double time) const {
  const auto [first, weights] = cubic_stencil(times, time);
  Vector residual = Vector::Zero(residuals.front().size());
  for (Index i = 0; i < weights.size(); ++i)
    residual += weights[i] * residuals[first + i];
  return residual;
}

double History::step_at(double time) const {
  if (times.size() < 2)
    return infinity;
  const auto after = std::upper_bound(times.begin() + 1, times.end() - 1, time);
  return *after - *(after - 1);
}

void Trajectory::record_output(const MeanFieldModel &model, const UnitMeasure &units,
                               const Matrix &own_averages, double free_energy_beside_loss,
                               const Team &team) {
  const Matrix averages = team.sums(own_averages);
  const Index n_probes = model.probes.rows();
  Vector now(2 + averages.rows() + n_probes);
  now << team.sum(units.moments.col(0).sum()), modes->loss(history.residuals.back()),
      averages.col(0), team.sums(model.outputs(units.y, units.moments.col(1), model.probes));
  // The loss has the units of the target squared; of the two scales, the stricter holds.
  const double size = model.target_size;
  Vector scales(now.size());
  scales << 1, size < 0.01 ? size * size : size, averages.col(1), Vector::Constant(n_probes, size);

  if (const double temperature = model.problem.noise.temperature; temperature > 0) {
    for (Vector *list : {&now, &scales})
      list->conservativeResize(list->size() + 1);
    now[now.size() - 1] = now[1] + team.sum(free_energy_beside_loss);
    scales[now.size() - 1] = std::max(temperature, scales[1]);
  }

  allowed.emplace_back(now.binaryExpr(scales, [&](double value, double scale) {
    return model.problem.tolerance.allowed(value, scale);
  }));
  values.push_back(std::move(now));
}

} // namespace rhoflow
