#include "solvers/liouville/survey.h"

#include <random>

namespace rhoflow {
namespace {

constexpr Index n_survey_points = 512;
constexpr Index n_visited = 4096;
constexpr double max_survey_work = 1e10;

} // namespace

Survey::Survey(const MeanFieldModel &model) : model(model) {
  const WeightedPoints start = model.initial_points(n_survey_points);
  weights = start.weights;
  snapshots.push_back({0, start.points});
  resample_visited(1);

  // The modes must suit places that only a solve with them reveals.
  for (int attempt = 0; attempt < 4; ++attempt) {
    explore(start);
    resample_visited(0.2);
    if (modes(accuracy())->size() <= 1.3 * trajectory.modes->size() + 2)
      break;
  }
}

double Survey::first_accuracy() const {
  return std::max(model.problem.tolerance.value / 4, 1e-13);
}

double Survey::noise_spread(double time) const {
  const auto [decay, temperature] = model.problem.noise;
  return std::sqrt(temperature * (decay > 0 ? -std::expm1(-2 * decay * time) / decay : 2 * time));
}

std::shared_ptr<const Modes> Survey::modes(double accuracy) const {
  auto &known = known_modes[accuracy];
  if (!known)
    known = std::make_shared<const Modes>(find_modes(model, visited, accuracy));
  return known;
}

const PointField &Survey::field(const std::shared_ptr<const Modes> &modes, double accuracy,
                                Index n_points) const {
  for (const PointField &known : known_fields)
    if (known.modes == modes && known.accuracy <= accuracy && known.has_splines())
      return known;
  return known_fields.emplace_back(model, modes, visited, accuracy, n_points);
}

void Survey::explore(const WeightedPoints &start) {
  const auto frame_times = model.problem.frame_times();
  snapshots.clear();
  const auto take_snapshot = [&](double time, const PointsView &points) {
    if (snapshots.empty() || time > 1.15 * snapshots.back().time ||
        std::ranges::binary_search(frame_times, time))
      snapshots.push_back({time, points});
  };
  const PointField &field = this->field(modes(accuracy()), accuracy(), n_survey_points);
  trajectory =
      carry(model, field, start,
            {accuracy(), model.problem.output_times.size(), max_survey_work, true, take_snapshot});
}

/// The blur, in units of the model's lengths, fills the space around collapsed ridges, where the
/// unit's gradient has to be right too.
void Survey::resample_visited(double blur) {
  known_modes.clear();
  std::mt19937 random(1);
  std::uniform_real_distribution<double> offset(-1, 1);
  visited.resize(n_visited, model.problem.n_unit_parameters());
  for (Index i = 0; i < n_visited; ++i) {
    const Matrix &points = snapshots[random() % snapshots.size()].points;
    const Index row = random() % points.rows();
    for (Index axis = 0; axis < visited.cols(); ++axis)
      visited(i, axis) =
          points(row, axis) + offset(random) * (blur * model.lengths[axis] + 2 * noise_spread());
  }
}

} // namespace rhoflow
