#include "solvers/liouville/dg_solve.h"

#include "solvers/liouville/dg_flow.h"
#include "solvers/numerics/bookmark.h"
#include "solvers/numerics/resource_limits.h"

#include <format>

namespace rhoflow {
namespace {

constexpr double max_kept_values = 1.5e7;
constexpr double max_pictured_negative_mass = 1e-3;

/// The integrals of the averages over a space's densities.
class AverageIntegrals {
public:
  AverageIntegrals(const MeanFieldModel &model, const DgSpace &space)
      : model(model), space(space), weights(space.weights()), known(model.averages.size()) {
    for (Index column = 0; column < space.n_columns() && model.problem.noise.temperature > 0;
         ++column) {
      const Matrix nodes = space.column_nodes(column).points;
      for (Index i = 0; i < nodes.rows(); ++i) {
        double depth = 1; // The distance from the walls, in widths of the box.
        for (unsigned axis = 0; axis < space.dimension(); ++axis)
          if (const Interval side{space.mesh.edges[axis].front(), space.mesh.edges[axis].back()};
              !space.mesh.periodic[axis])
            depth = std::min(depth, 0.5 - std::abs(nodes(i, axis) - side.centre()) / side.width());
        if (depth < 0.03)
          beside_walls.push_back(column * space.column_size() + i);
        if (depth < 0.15)
          outskirts.push_back(column * space.column_size() + i);
      }
    }
  }

  /// A row for 1 and for each average: this rank's share of its integral, of that of its size, and
  /// of the latter's part beside the walls.
  Matrix operator()(std::span<const double> density) {
    const Vector masses = weights.cwiseProduct(as_vector(density));
    Matrix integrals(1 + known.size(), 3);
    integrals.row(0) << masses.sum(), masses.sum(), at_walls(masses);
    for (std::size_t k = 0; k < known.size(); ++k) {
      Vector &values = known[k];
      if (values.size() == 0) {
        values.resize(space.size());
        space.represent(model.averages[k], {values.data(), density.size()});
      }
      integrals.row(1 + k) << values.dot(masses), values.cwiseAbs().dot(masses.cwiseAbs()),
          at_walls(values.cwiseAbs().cwiseProduct(masses));
      if ((k + 1.0) * space.mean_size() > max_kept_values)
        values.resize(0);
    }
    return integrals;
  }

private:
  /// A coarse mesh rings in the tails, as far above zero as below. That part does not count.
  double at_walls(const Vector &terms) const {
    return std::max(0.0, terms(beside_walls).sum() + 2 * terms(outskirts).cwiseMin(0).sum());
  }

  const MeanFieldModel &model;
  const DgSpace &space;
  Vector weights;
  std::vector<Vector> known; ///< The averages' nodal values, as far as they fit in memory.
  std::vector<Index> beside_walls;
  std::vector<Index> outskirts;
};

/// The integral of (lambda |z|^2 / 2 + sigma log rho) rho.
double free_energy_beside_loss(const MeanFieldProblem &problem, const DgSpace &space,
                               std::span<const double> density) {
  double sum = 0;
  for (Index column = 0; column < space.n_columns() && problem.noise.temperature > 0; ++column) {
    const WeightedPoints nodes = space.column_nodes(column);
    const auto own =
        as_vector(density).segment(column * space.column_size(), space.column_size()).array();
    Eigen::ArrayXd energies = problem.noise.temperature * own.abs().max(1e-300).log();
    for (unsigned axis = 0; axis < space.dimension(); ++axis)
      if (!problem.is_periodic(axis))
        energies += problem.noise.weight_decay / 2 * nodes.points.col(axis).array().square();
    sum += (energies * own * nodes.weights.array()).sum();
  }
  return sum;
}

double negative_mass(const DgSpace &space, std::span<const double> density) {
  const Vector negative_part = (-as_vector(density)).cwiseMax(0);
  return space.team->sum(space.moments({negative_part.data(), density.size()}).col(0).sum());
}

void advance(const DgDesign &design, const DgResolution &resolution, double max_negative_mass,
             std::size_t n_times, const std::function<void(double)> &after_step, Bookmark &bookmark,
             DgSolution &solution) {
  const MeanFieldModel &model = design.survey.model;
  const DgSpace &space = *solution.space;
  Trajectory &trajectory = solution.trajectory;
  const DgOperator advection(space, *trajectory.modes, model.problem.noise);
  DgFlow flow(advection, dg_start(model, space));
  trajectory.history.add(0, flow.residual());
  // Only noise can raise the loss.
  const double max_loss = model.problem.noise.is_present()
                              ? std::numeric_limits<double>::max()
                              : 2 * trajectory.modes->loss(flow.residual()) + 1e-10;

  AverageIntegrals integrate(model, space);
  const auto frame_times = model.problem.frame_times();
  double time = 0;
  double length = 0;
  double span_start = 0;
  bookmark.resume(solution, flow, time, length, span_start);
  const auto ends = std::span(model.problem.output_times).first(n_times);
  for (const double end : ends.subspan(trajectory.values.size())) {
    // A backward solve interpolates between four steps.
    double cap = resolution.is_linearized ? (end - span_start) / 3 : infinity;
    // Output times that lie close together must not give all meshes the same steps.
    if (advection.diffusion &&
        end - span_start > 0.1 * design.step(advection, resolution, time, flow.residual()))
      cap = std::min(cap, std::sqrt(resolution.step_factor) * (end - span_start) / 0.85);
    while (time < end) {
      const double longest =
          std::min(cap, design.step(advection, resolution, time, flow.residual()));
      // A new length needs new matrix exponentials, so the old one is kept while it is fair.
      const bool keeps_length =
          advection.diffusion && length <= longest && length >= 0.65 * longest;
      const double wanted = keeps_length ? length : (advection.diffusion ? 0.85 : 1) * longest;
      const double n_steps = std::max(1.0, std::ceil((end - time) / wanted * (1 - 1e-9)));
      length = (end - time) / n_steps;
      flow.step(length);
      time = n_steps > 1 ? time + length : end;
      const bool is_checked =
          max_negative_mass < infinity && trajectory.history.times.size() % 16 == 0;
      if (!(trajectory.modes->loss(flow.residual()) <= max_loss) ||
          (is_checked && negative_mass(space, flow.density()) > max_negative_mass)) {
        trajectory.failure = std::format("the dg scheme breaks down at t = {:g}", time);
        return;
      }
      trajectory.history.add(time, flow.residual());
      after_step(time);
      bookmark.offer(solution, flow, time, length, span_start);
    }
    span_start = end;

    const UnitMeasure units{space.y_nodes.points, space.moments(flow.density())};
    const Matrix integrals = integrate(flow.density());
    solution.beside_walls.emplace_back(space.team->sums(Vector(integrals.col(2))));
    trajectory.record_output(model, units, integrals.bottomLeftCorner(model.averages.size(), 2),
                             free_energy_beside_loss(model.problem, space, flow.density()),
                             *space.team);
    solution.negative_mass.push_back(negative_mass(space, flow.density()));
    if (!std::ranges::binary_search(frame_times, end))
      continue;
    const bool is_noisy = model.problem.noise.temperature > 0;
    if (solution.densities.size() == trajectory.frames.size() &&
        (is_noisy || !model.problem.discretization.cells.empty() ||
         solution.negative_mass.back() <= max_pictured_negative_mass) &&
        (solution.densities.size() + 1.0) * space.mean_size() <=
            (is_noisy ? 10 : 1) * max_kept_values)
      solution.densities.emplace_back(flow.density().begin(), flow.density().end());
    trajectory.frames.push_back(
        {space.on_all_y_nodes(units.y), space.on_all_y_nodes(units.moments)});
  }
}

} // namespace

DgSolution solve_dg(const DgDesign &design, const DgResolution &resolution,
                    std::shared_ptr<const Modes> modes, double max_negative_mass,
                    std::size_t n_times, const std::function<void(double)> &after_step,
                    Journal *journal) {
  // The density, the stages of a step and their work space.
  constexpr double n_vectors = 8;
  require_affordable(n_vectors * sizeof(double) * resolution.n_unknowns() /
                     (resolution.is_shared ? Team::current().size : 1));
  DgSolution solution{
      {std::move(modes)},
      std::make_shared<const DgSpace>(design.mesh(resolution), resolution.degree,
                                      resolution.is_shared ? Team::current() : Team::alone(),
                                      design.survey.model.problem.noise.is_present())};
  // The layout of the values depends on the processor's registers.
  Bookmark bookmark(journal,
                    std::format("{}, solve {}, {} lanes", resolution.description(),
                                journal ? journal->next_number() : 0, solution.space->n_lanes),
                    *solution.space->team);
  if (!bookmark.recall(solution)) {
    advance(design, resolution, max_negative_mass, std::min(n_times, design.survey.n_times()),
            after_step, bookmark, solution);
    bookmark.finish(solution);
  }
  return solution;
}

} // namespace rhoflow
