#include "solvers/liouville/flow_map.h"

namespace rhoflow {

FlowMap::FlowMap(const MeanFieldModel &model, const PointField &field, const History &history,
                 double accuracy)
    : field(field), history(history), decay(model.decay_rates()) {
  // Units that slide along a kink never let the error fall at the method's order.
  const unsigned max_substeps = model.unit.is_smooth ? 256 : 2;
  Matrix points = model.initial_points(256).points;
  for (std::size_t i = 1; i < history.times.size(); ++i) {
    const Interval span{history.times[i - 1], history.times[i]};
    unsigned count = n_substeps.empty() ? 1 : (n_substeps.back() + 1) / 2;
    Matrix coarse = points;
    advance(coarse, span, count);
    for (;; count *= 2) {
      Matrix fine = points;
      advance(fine, span, 2 * count);
      const double error =
          ((fine - coarse).cwiseAbs().colwise().mean() * model.lengths.cwiseInverse()).value();
      coarse = std::move(fine);
      if (error <= accuracy || count >= max_substeps)
        break;
    }
    n_substeps.push_back(count);
    points = std::move(coarse);
  }
}

void FlowMap::advance(Matrix &points, Interval span, unsigned n_steps) const {
  const double step = span.width() / n_steps;
  Matrix velocity(points.rows(), points.cols());
  Matrix stage;
  Matrix next;
  for (unsigned k = 0; k < n_steps; ++k) {
    constexpr std::array fractions{0.0, 0.5, 0.5, 1.0};
    constexpr std::array shares{1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6};
    next = points;
    for (std::size_t s = 0; s < fractions.size(); ++s) {
      if (s > 0)
        stage = points + fractions[s] * step * velocity;
      const Matrix &at = s > 0 ? stage : points;
      field.velocity(history.at(span.lower + (k + fractions[s]) * step), at, velocity);
      if (!decay.isZero(0))
        velocity -= at * decay.asDiagonal();
      next += shares[s] * step * velocity;
    }
    if (!std::isfinite(next.sum()))
      next = next.array().isFinite().select(next, points);
    points.swap(next);
  }
}

Matrix FlowMap::operator()(Matrix points, double time) const {
  for (std::size_t i = 0; history.times[i] < time; ++i)
    advance(points, {history.times[i], history.times[i + 1]}, n_substeps[i]);
  return points;
}

double FlowMap::work(double n_points, double time) const {
  constexpr Index usual_batch = 4096;
  double n_steps = 0;
  for (std::size_t i = 0; history.times[i] < time; ++i)
    n_steps += n_substeps[i];
  // Four stages, each of which needs the velocity but not the residual.
  return n_steps * 4 * (n_points / usual_batch) * field.cost(usual_batch) / 2;
}

} // namespace rhoflow
