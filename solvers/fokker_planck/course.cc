#include "solvers/fokker_planck/course.h"

namespace rhoflow::conforming {
namespace {

/// The columns of the drift's Jacobian, as secants across the Gaussian, which smooths kinks.
Triad drift_slopes(const PointDynamics &dynamics, const Waypoint &at, unsigned dim) {
  Triad slopes;
  for (unsigned d = 0; d < 3; ++d) {
    const double reach = d < dim ? 1.5 * at.spread(Vec::unit(d)) : 0;
    const Vec offset = reach * Vec::unit(d);
    slopes[d] = reach > 0 ? 0.5 / reach *
                                (dynamics.drift(at.mean + offset, at.time) -
                                 dynamics.drift(at.mean - offset, at.time))
                          : Vec();
  }
  return slopes;
}

Waypoint advanced(const PointDynamics &dynamics, const Waypoint &from, const Triad &slopes,
                  double step, unsigned dim) {
  const Vec halfway = from.mean + step / 2 * dynamics.drift(from.mean, from.time);
  Waypoint to{
      from.time + step, from.mean + step * dynamics.drift(halfway, from.time + step / 2), {}};
  const auto carried = [&](const Vec &x) {
    return x + step * slopes.combine(x + step / 2 * slopes.combine(x));
  };
  Triad half;
  for (unsigned d = 0; d < dim; ++d)
    half[d] = carried(from.covariance[d]);
  for (unsigned i = 0; i < dim; ++i) {
    to.covariance[i] = carried({half[0][i], half[1][i], half[2][i]});
    for (unsigned j = 0; j < dim; ++j)
      to.covariance[i][j] += 2 * step * dynamics.diffusion(from.mean, from.time, i, j);
  }
  return to;
}

} // namespace

PointDynamics::PointDynamics(const FokkerPlanckProblem &problem) : dim(problem.dimension()) {
  for (unsigned d = 0; d < dim; ++d)
    drifts.emplace_back(problem.force[d] - problem.potential.derivative(d));
  for (const Formula &entry : problem.diffusion)
    diffusions.emplace_back(entry);
}

double PointDynamics::value(const Tape &tape, const Vec &x, double time) const {
  std::array<double, 4> point{x[0], x[1], x[2], 0};
  point[dim] = time;
  const double result = tape(point);
  return std::isnan(result) ? 0 : result;
}

double PointDynamics::drift(const Vec &x, double time, unsigned axis) const {
  return value(drifts[axis], x, time);
}

Vec PointDynamics::drift(const Vec &x, double time) const {
  Vec result;
  for (unsigned d = 0; d < dim; ++d)
    result[d] = drift(x, time, d);
  return result;
}

double PointDynamics::diffusion(const Vec &x, double time, unsigned row, unsigned column) const {
  return value(diffusions[row * dim + column], x, time);
}

double Waypoint::thickness(const Vec &way) const {
  const double precision = dot(way, covariance.dual().combine(way));
  return precision > 0 ? 1 / std::sqrt(precision) : 0;
}

std::vector<Waypoint> plot_course(const Model &model, const Start &start, double first_step) {
  const PointDynamics dynamics(model.problem);
  std::vector<Waypoint> course{{0, start.centre(), {}}};
  for (unsigned d = 0; d < model.dim; ++d)
    course[0].covariance[d][d] = std::pow(start.moments(Vec::unit(d)).second, 2);
  const double end = model.wants_limit() ? infinity : model.last_finite_time();
  const double longest =
      model.depends_on_time ? model.problem.period.value_or(model.last_finite_time()) / 30 : 0;
  while (course.size() < 150 && course.back().time < end) {
    const Waypoint &now = course.back();
    const Triad slopes = drift_slopes(dynamics, now, model.dim);
    double step = std::min(
        {std::max(first_step, now.time / 4), end - now.time, longest > 0 ? longest : infinity});
    for (unsigned i = 0; i < model.dim; ++i)
      for (unsigned j = 0; j <= i; ++j)
        step = std::min(step, 0.2 / std::sqrt(std::abs(slopes[i][j] * slopes[j][i])));
    const Waypoint next = advanced(dynamics, now, slopes, step, model.dim);
    for (unsigned d = 0; d < model.dim; ++d) {
      // With no end in time, a density that keeps growing is the solver's business.
      const bool runs_away = next.time > std::max(model.last_finite_time(), 1e3 * first_step);
      if (runs_away || !model.domain[d].contains(next.mean[d]) ||
          !std::isfinite(next.covariance[d][d]))
        return course;
    }
    course.push_back(next);
  }
  return course;
}

} // namespace rhoflow::conforming
