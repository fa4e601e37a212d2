#include "solvers/liouville/watersheds.h"

#include "solvers/formula/switches.h"

namespace rhoflow {

std::optional<JumpMap> find_watersheds(const Survey &survey) {
  const MeanFieldModel &model = survey.model;
  constexpr double accuracy = 3e-4;
  constexpr std::size_t max_times = 2;
  const WeightedPoints start = model.initial_points(equally_weighted(JumpMap::sample_points()));
  const PointField field(model, survey.trajectory.modes, survey.visited, survey.accuracy(),
                         start.weights.size());
  // The survey has too few points to put the watersheds in the right place.
  const Trajectory trajectory =
      carry(model, field, model.initial_points(4096), {survey.accuracy(), survey.n_times()});
  Tracers tracers(model, field, trajectory.history, start.points, accuracy);

  Columns samples = to_columns(start.weights);
  const auto add = [&](const Vector &values, double size) {
    samples.push_back(to_columns(start.weights.cwiseProduct(values) / size).front());
  };
  const auto spread = [&](const Vector &values) {
    return (values.array() - values.dot(start.weights)).abs().matrix().dot(start.weights);
  };
  const Matrix &skeleton = field.modes->skeleton;
  const auto few = [](const Matrix &x) -> Matrix { return x(Eigen::seq(0, Eigen::last, 1 + x.rows() / 5), Eigen::all); };
  Matrix inputs(few(skeleton).rows() + few(model.probes).rows(), skeleton.cols());
  inputs << few(skeleton), few(model.probes);
  const std::size_t n_times = trajectory.values.size();
  for (std::size_t k = 1; k <= std::min(n_times, max_times); ++k) {
    if (!tracers.advance_to(
            model.problem.output_times[k * n_times / std::min(n_times, max_times) - 1]))
      return std::nullopt;
    // What a unit adds to the output, seen at its own weight and at a few inputs.
    const auto points = tracers.points();
    const Matrix outputs =
        points.col(1).asDiagonal() * model.unit.values(points.leftCols(1), inputs);
    add(points.col(1), spread(points.col(1)) + model.lengths[1]);
    const double output_size = (start.weights.transpose() * outputs.cwiseAbs()).maxCoeff();
    for (const auto &output : outputs.colwise())
      add(output, 3 * output_size);
    for (const Formula &average : model.averages)
      if (!switching_functions(average).empty()) {
        const Vector values = evaluate(Evaluator(average), points);
        add(values, 4 * spread(values));
      }
  }
  JumpMap jumps(finite_or_zero(to_matrix(samples)));
  return jumps.has_jumps() ? std::optional(std::move(jumps)) : std::nullopt;
}

} // namespace rhoflow
