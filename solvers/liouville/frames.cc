#include "solvers/liouville/dean.h"
#include "solvers/liouville/pictures.h"

namespace rhoflow {
namespace {

constexpr double picture_accuracy = 5e-4;

/// A mesh cannot picture a collapsed density, but points that follow the recorded field can.
class TracerPicture {
public:
  TracerPicture(const Survey &survey, const PointField &field, const History &history)
      : start(survey.model.initial_points(n_tracers(survey, field))),
        tracers(survey.model, field, history, start.points, picture_accuracy) {}

  std::optional<Vector> density(double time, const PictureGrid &grid) {
    if (!tracers.advance_to(time))
      return std::nullopt;
    return grid.deposit(tracers.points(), start.weights);
  }

  static Index most_tracers(const Survey &survey) {
    return survey.model.problem.dimension() == 2 ? 1 << 16 : 1 << 17;
  }

private:
  static Index n_tracers(const Survey &survey, const PointField &field) {
    constexpr double max_work_per_stage = 1e7;
    Index n = most_tracers(survey);
    while (n > 1 << 14 && field.cost(n) > max_work_per_stage)
      n /= 2;
    return n;
  }

  WeightedPoints start;
  Tracers tracers;
};

/// The scheme's own density, if the grid resolves it too.
std::optional<Vector> own_density(const Ladder &ladder, std::size_t frame, const PictureGrid &grid,
                                  bool is_only_choice) {
  const auto values = ladder.density(frame, grid.grid);
  if (!values ||
      (!is_only_choice && !(std::abs(values->cwiseAbs().dot(grid.weights()) - 1) < 2e-3)))
    return std::nullopt;
  return values->cwiseMax(0);
}

/// v = (-c grad U, -U) is linear in c, so one layer of the grid determines it.
Columns velocity_on(const Matrix &points, Index n_layers, const PointField &field,
                    const Vector &residual, const MeanFieldProblem &problem) {
  Matrix layer = points.topRows(points.rows() / n_layers);
  const Index c_axis = points.cols() - 1;
  layer.col(c_axis).setOnes();
  Matrix at_unit_weight(layer.rows(), layer.cols());
  field.velocity(residual, layer, at_unit_weight);
  Matrix velocity = at_unit_weight.replicate(n_layers, 1);
  velocity.leftCols(c_axis).array().colwise() *= points.col(c_axis).array();
  for (Index axis = 0; axis <= c_axis; ++axis)
    if (!problem.is_periodic(axis))
      velocity.col(axis) -= problem.noise.weight_decay * points.col(axis);
  return to_columns(finite_or_zero(velocity));
}

void add_signed_density(Table &table, double time, const PictureGrid &grid, const Matrix &points,
                        const Vector &density) {
  const Index c_axis = points.cols() - 1;
  const Index n_layers = grid.grid.n_points.back();
  const double spacing = grid.grid.box.back().width() / (n_layers - 1);
  const Vector moments = density.cwiseProduct(points.col(c_axis)) * spacing;
  const Vector integrals = moments.reshaped(Eigen::AutoSize, n_layers).rowwise().sum();
  for (Index i = 0; i < integrals.size(); ++i) {
    auto &row = table.rows.emplace_back(1, time);
    row.append_range(points.row(i));
    row.back() = integrals[i];
  }
}

} // namespace

Table draw_frames(const Survey &survey, const Ladder &ladder, Observer &observer) {
  const MeanFieldProblem &problem = survey.model.problem;
  Table signed_density{"signed_density", {"time"}};
  signed_density.columns.append_range(problem.variables);
  signed_density.columns.back() = "signed_density";

  const Trajectory &trajectory = ladder.result->trajectory;
  const PointField &field =
      survey.field(trajectory.modes, picture_accuracy / 25, TracerPicture::most_tracers(survey));
  std::optional<TracerPicture> tracers;
  const auto grids = PictureGrid::for_frames(survey);
  const auto times = problem.frame_times();
  // Tracers cannot follow a path of Dean's equation, since the recorded field lacks its kicks.
  const auto kicked =
      problem.batches ? dean_pictures(survey, field, grids, observer) : std::vector<Vector>();
  for (std::size_t i = 0; i < grids.size() && times[i] <= trajectory.history.times.back(); ++i) {
    std::optional<PhaseTimer> timer(std::in_place, observer, "pictures");
    auto density = own_density(ladder, i, grids[i], problem.noise.temperature > 0);
    if (i < kicked.size())
      density = kicked[i];
    if (!density && (problem.noise.temperature > 0 || problem.batches))
      break;
    if (!density && !tracers)
      tracers.emplace(survey, field, trajectory.history);
    if (!density)
      density = tracers->density(times[i], grids[i]);
    if (!density)
      break;
    *density /= density->dot(grids[i].weights());

    const Matrix points = grids[i].points();
    add_signed_density(signed_density, times[i], grids[i], points, *density);
    const Frame frame{times[i],
                      grids[i].grid,
                      {{"density", to_columns(*density)},
                       {"velocity", velocity_on(points, grids[i].grid.n_points.back(), field,
                                                trajectory.history.at(times[i]), problem)}}};
    timer.reset();
    observer.frame("solution", frame);
    observer.progress("Drawing", (i + 1.0) / grids.size());
  }
  return signed_density;
}

} // namespace rhoflow
