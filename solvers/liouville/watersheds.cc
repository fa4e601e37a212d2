#include "solvers/liouville/watersheds.h"

#include "solvers/analysis/switches.h"

namespace rhoflow {

std::optional<JumpMap> find_watersheds(const Survey &survey) {
  const MeanFieldModel &model = survey.model;
  constexpr double accuracy = 3e-4;
  const WeightedPoints start = model.initial_points(equally_weighted(JumpMap::sample_points()));
  const PointField &field =
      survey.field(survey.trajectory.modes, survey.accuracy(), start.weights.size());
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
  const auto few = [](const Matrix &x) -> Matrix {
    return x(Eigen::seq(0, Eigen::last, 1 + x.rows() / 5), Eigen::all);
  };
  Matrix inputs(few(skeleton).rows() + few(model.probes).rows(), skeleton.cols());
  inputs << few(skeleton), few(model.probes);
  std::vector<Evaluator> jumping_averages;
  for (const Formula &average : model.averages)
    if (!switching_functions(average).empty())
      jumping_averages.emplace_back(average);

  // Watersheds stay where they are and only sharpen, but an average's jump moves with the flow.
  const std::size_t n_times = trajectory.values.size();
  if (n_times == 0 || n_times * jumping_averages.size() > 32)
    return std::nullopt;
  for (std::size_t i = 0; i < n_times; ++i) {
    const bool shows_watersheds = i + 1 == n_times || i + 1 == n_times / 2;
    if (!shows_watersheds && jumping_averages.empty())
      continue;
    if (!tracers.advance_to(model.problem.output_times[i]))
      return std::nullopt;
    const auto points = tracers.points();
    for (const Evaluator &average : jumping_averages) {
      const Vector values = evaluate(average, points);
      add(values, 2 * spread(values));
    }
    if (!shows_watersheds)
      continue;
    add(points.col(1), spread(points.col(1)) + model.lengths[1]);
    const Matrix outputs =
        points.col(1).asDiagonal() * model.unit.values(points.leftCols(1), inputs);
    const double output_size = (start.weights.transpose() * outputs.cwiseAbs()).maxCoeff();
    for (const auto &output : outputs.colwise())
      add(output, 3 * output_size);
  }
  JumpMap jumps(finite_or_zero(to_matrix(samples)));
  return jumps.has_jumps() ? std::optional(std::move(jumps)) : std::nullopt;
}

} // namespace rhoflow
