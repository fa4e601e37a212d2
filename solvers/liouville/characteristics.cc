#include "solvers/liouville/characteristics.h"

#include "solvers/liouville/dean_kicks.h"
#include "solvers/numerics/bookmark.h"
#include "solvers/problem/input_error.h"

#include <format>
#include <numeric>

namespace rhoflow {
namespace {

Eigen::Map<const Matrix> as_points(const Vector &state, Index n_points) {
  return {state.data(), n_points, state.size() / n_points};
}

/// Errors are measured by their root mean square, which notices a few unstable points early. If
/// the unit has a kink, some points are always crossing it, and only the mean size stays small.
template <class Residual>
OdeSystem flow(const MeanFieldModel &model, const PointField &field, const Vector &weights,
               double accuracy, const Residual &residual_at, const Team &team = Team::alone()) {
  const Index n = weights.size();
  const bool is_smooth = model.unit.is_smooth;
  const Vector inverse_allowed = (accuracy * model.lengths).cwiseInverse();
  const Vector decay = model.decay_rates();
  return {
      [&field, n, residual_at, decay](double time, const Vector &state, Vector &rate) {
        const auto points = as_points(state, n);
        Eigen::Map<Matrix> velocity(rate.data(), n, points.cols());
        field.velocity(residual_at(time, points), points, velocity);
        if (!decay.isZero(0))
          velocity -= points * decay.asDiagonal();
      },
      [weights, n, inverse_allowed, is_smooth, &team](const Vector &error) {
        Vector means(inverse_allowed.size());
        for (Index axis = 0; axis < means.size(); ++axis) {
          const auto along = error.segment(axis * n, n);
          means[axis] = is_smooth ? along.cwiseAbs2().dot(weights) : along.cwiseAbs().dot(weights);
        }
        means = team.sums(std::move(means));
        return is_smooth ? inverse_allowed.dot(means.cwiseSqrt()) / 4 : inverse_allowed.dot(means);
      },
      &team};
}

Matrix integrate_averages(const MeanFieldModel &model, const PointsView &points,
                          const Vector &weights) {
  Matrix integrals(model.averages.size(), 2);
  for (Index k = 0; k < integrals.rows(); ++k) {
    const Vector values = evaluate(Evaluator(model.averages[k]), points);
    if (values.hasNaN())
      throw InputError(keys::averages, std::format("{} is undefined where training takes the units",
                                                   model.problem.observables.averages[k].name));
    integrals.row(k) << values.dot(weights), values.cwiseAbs().dot(weights);
  }
  return integrals;
}

} // namespace

WeightedPoints own_share(const WeightedPoints &all, const Team &team) {
  const Chunk own = team.share_of(all.weights.size());
  return {all.points.middleRows(own.first, own.size), all.weights.segment(own.first, own.size)};
}

Trajectory carry(const MeanFieldModel &model, const PointField &field, WeightedPoints start,
                 const CarrySettings &settings) {
  const Team &team = *settings.team;
  const Index n_all = start.weights.size();
  const double evaluation_cost = field.cost(n_all);
  start = own_share(start, team);
  const Index n = start.weights.size();
  const Discretization &fixed = model.problem.discretization;
  Vector residual;
  const auto residual_at = [&](double, const PointsView &points) -> const Vector & {
    return residual = field.residual(points, start.weights, team);
  };
  ExplicitStepper stepper(
      flow(model, field, start.weights, settings.accuracy, residual_at, team),
      start.points.reshaped(), 0,
      // A fixed mesh is graded by these points, and must not move with its step.
      fixed.cells.empty() ? fixed.time_step.value_or(infinity) : infinity);
  Trajectory trajectory{field.modes};
  const auto record_step = [&] {
    trajectory.history.add(stepper.time(), residual);
    trajectory.work = stepper.n_evaluations() * evaluation_cost +
                      (settings.kicks ? settings.kicks->work(stepper.time(), n_all) : 0);
    if (settings.after_step)
      settings.after_step(stepper.time(), as_points(stepper.state(), n));
  };
  record_step();
  if (settings.bookmark)
    settings.bookmark->resume(stepper, trajectory);

  const auto frame_times = model.problem.frame_times();
  const auto ends = std::span(model.problem.output_times).first(settings.n_times);
  for (const double end : ends.subspan(trajectory.values.size())) {
    while (stepper.time() < end) {
      const double next_kick =
          settings.kicks ? settings.kicks->apply(stepper, trajectory.history.residuals.back(),
                                                 start.weights, team)
                         : infinity;
      // Aiming at a time that is nearly the end would leave a tiny last step.
      const double farthest = stepper.time() + end / settings.min_steps;
      const double aim =
          farthest < end ? std::min(farthest, std::midpoint(stepper.time(), end)) : end;
      if (trajectory.work > settings.max_work)
        trajectory.failure = std::format("training beyond t = {:g} takes too long", stepper.time());
      else if (!stepper.step_towards(std::min(aim, next_kick)))
        trajectory.failure = std::format("at t = {:g} some units blow up, or reach a place where "
                                         "the unit is undefined",
                                         stepper.time());
      if (trajectory.failure)
        return trajectory;
      record_step();
      if (settings.bookmark)
        settings.bookmark->offer(stepper, trajectory);
    }
    Matrix points = as_points(stepper.state(), n);
    const Vector unobserved = trajectory.history.residuals.back();
    if (settings.kicks) {
      points = settings.kicks->observed(end, points, start.weights, team);
      trajectory.history.residuals.back() = field.residual(points, start.weights, team);
    }
    UnitMeasure units = UnitMeasure::of_points(points, start.weights);
    trajectory.record_output(model, units, integrate_averages(model, points, start.weights), 0,
                             team);
    trajectory.history.residuals.back() = unobserved;
    if (settings.keeps_frames && std::ranges::binary_search(frame_times, end))
      trajectory.frames.push_back(std::move(units));
  }
  return trajectory;
}

Tracers::Tracers(const MeanFieldModel &model, const PointField &field, const History &history,
                 const Matrix &start, double accuracy)
    : n_points(start.rows()),
      stepper(flow(model, field, Vector::Constant(n_points, 1.0 / n_points), accuracy,
                   [&history](double time, const PointsView &) { return history.at(time); }),
              start.reshaped(), 0) {}

bool Tracers::advance_to(double time, const PointsVisitor &after_step) {
  while (stepper.time() < time) {
    if (!stepper.step_towards(time))
      return false;
    if (after_step)
      after_step(stepper.time(), points());
  }
  return true;
}

Eigen::Map<const Matrix> Tracers::points() const {
  return as_points(stepper.state(), n_points);
}

} // namespace rhoflow
