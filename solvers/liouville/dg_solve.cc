#include "solvers/liouville/dg_solve.h"

#include "solvers/liouville/dg_flow.h"

#include <fmt/core.h>

namespace rhoflow {
namespace {

constexpr double max_kept_values = 1.5e7;
constexpr double max_pictured_negative_mass = 1e-3;

Matrix integrate_averages(const MeanFieldModel &model, const DgSpace &space,
                          std::span<const double> density) {
  Matrix integrals(model.averages.size(), 2);
  std::vector<double> terms(integrals.size() > 0 ? space.size() : 0);
  for (Index k = 0; k < integrals.rows(); ++k) {
    space.represent(model.averages[k], terms);
    for (std::size_t i = 0; i < terms.size(); ++i)
      terms[i] *= density[i];
    integrals(k, 0) = space.moments(terms).col(0).sum();
    for (double &term : terms)
      term = std::abs(term);
    integrals(k, 1) = space.moments(terms).col(0).sum();
  }
  return integrals;
}

double negative_mass(const DgSpace &space, std::span<const double> density) {
  const Vector negative_part = (-as_vector(density)).cwiseMax(0);
  return space.moments({negative_part.data(), density.size()}).col(0).sum();
}

} // namespace

DgSolution solve_dg(const DgDesign &design, const DgResolution &resolution,
                    std::shared_ptr<const Modes> modes, double max_negative_mass,
                    const std::function<void(double)> &after_step) {
  const MeanFieldModel &model = design.survey.model;
  DgSolution solution{{std::move(modes)},
                      std::make_shared<const DgSpace>(design.mesh(resolution), resolution.degree)};
  const DgSpace &space = *solution.space;
  Trajectory &trajectory = solution.trajectory;
  const DgOperator advection(space, *trajectory.modes);
  DgFlow flow(advection, dg_start(model, space));
  trajectory.history.add(0, flow.residual());
  const double first_loss = trajectory.modes->loss(flow.residual());

  const auto frame_times = model.problem.frame_times();
  double time = 0;
  for (const double end : std::span(model.problem.output_times).first(design.survey.n_times())) {
    while (time < end) {
      const double longest = design.step(advection, resolution, time, flow.residual());
      const double n_steps = std::max(1.0, std::ceil((end - time) / longest * (1 - 1e-12)));
      flow.step((end - time) / n_steps);
      time = n_steps > 1 ? time + (end - time) / n_steps : end;
      const bool is_checked =
          max_negative_mass < infinity && trajectory.history.times.size() % 16 == 0;
      if (!(trajectory.modes->loss(flow.residual()) <= 2 * first_loss + 1e-10) ||
          (is_checked && negative_mass(space, flow.density()) > max_negative_mass)) {
        trajectory.failure = fmt::format("the dg scheme breaks down at t = {:g}", time);
        return solution;
      }
      trajectory.history.add(time, flow.residual());
      after_step(time);
    }

    UnitMeasure units{space.y_nodes.points, space.moments(flow.density())};
    trajectory.record_output(model, units, integrate_averages(model, space, flow.density()));
    solution.negative_mass.push_back(negative_mass(space, flow.density()));
    if (!std::ranges::binary_search(frame_times, end))
      continue;
    if (solution.densities.size() == trajectory.frames.size() &&
        solution.negative_mass.back() <= max_pictured_negative_mass &&
        (solution.densities.size() + 1.0) * space.size() <= max_kept_values)
      solution.densities.emplace_back(flow.density().begin(), flow.density().end());
    trajectory.frames.push_back(std::move(units));
  }
  return solution;
}

} // namespace rhoflow
