#include "solvers/particles/pilot.h"

#include <numbers>
#include <numeric>

namespace rhoflow {
namespace {

constexpr double steps_per_stage = 16;
// Root-mean-square limits for one step. The drift may change the step by this share of itself,
constexpr double max_bend = 0.2;
// the noise's amplitude may change by this share,
constexpr double max_noise_change = 0.2;
// and the step may cover this share of the room between the walls.
constexpr double max_stride = 0.15;

double square(double x) {
  return x * x;
}

double mean(const std::vector<double> &values) {
  return std::reduce(values.begin(), values.end()) / values.size();
}

double mean_square(const std::vector<double> &values, double centre = 0) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(),
                               [&](double x) { return square(x - centre); }) /
         values.size();
}

double mean_square_difference(const std::vector<double> &a, const std::vector<double> &b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                               [](double x, double y) { return square(x - y); }) /
         a.size();
}

/// Zero where there is nothing to compare, such as on an axis that does not move.
double ratio(double part, double whole) {
  return part == 0 ? 0 : part / whole;
}

std::vector<Formula> concatenated(std::vector<Formula> first, const std::vector<Formula> &second) {
  first.append_range(second);
  return first;
}

/// Functions of the position, in which a slow mode of the dynamics should show.
std::vector<Formula> memory_features(const Langevin &langevin, const Columns &points) {
  std::vector<Formula> features;
  const Box box = langevin.region->bounding_box(0);
  for (unsigned axis = 0; axis < langevin.dimension(); ++axis) {
    const Formula x = Formula::variable(axis);
    const Formula angle = 2 * std::numbers::pi / box[axis].width() * x;
    if (langevin.problem.walls[axis].lower.kind == WallKind::periodic)
      features.insert(features.end(), {Formula::apply(Operation::sin, {angle}),
                                       Formula::apply(Operation::cos, {angle})});
    else
      features.insert(features.end(),
                      {x, Formula::apply(Operation::abs, {x - mean(points[axis])})});
  }
  return features;
}

Columns evaluated(const Evaluator &evaluator, std::size_t n_formulas, const Columns &points,
                  double time) {
  Columns values(n_formulas, std::vector<double>(points[0].size()));
  std::vector<double *> results;
  for (std::vector<double> &column : values)
    results.push_back(column.data());
  evaluator(arguments_at(points, time), points[0].size(), results);
  return values;
}

/// The mean of the squared drift along `axis`, counted on the paths that a wall has just pushed.
double bounced_drift(const Langevin &langevin, unsigned axis, const Columns &from,
                     const Paths &paths, const Columns &coefficients,
                     const std::vector<double> &normals, double length) {
  double sum = 0;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    double free_step = coefficients[axis][i] * length;
    for (std::size_t k = 0; k < langevin.noisy_axes.size(); ++k)
      free_step += coefficients[(axis + 1) * from.size() + langevin.noisy_axes[k]][i] *
                   std::sqrt(length) * normals[k * paths.size() + i];
    const double push = paths.position[axis][i] - (from[axis][i] + free_step);
    if (paths.weight[i] > 0 &&
        std::abs(push) > 1e-6 * std::abs(free_step) + 1e-14 * std::abs(from[axis][i]))
      sum += square(coefficients[axis][i]);
  }
  return sum / paths.size();
}

/// Whether the features' means are unchanged and all their correlations gone, as far as so few
/// paths can tell.
bool has_forgotten(const Columns &before, const Columns &after) {
  const double resolution = 4.5 / std::sqrt(Pilot::n_paths);
  for (std::size_t i = 0; i < before.size(); ++i)
    for (std::size_t j = 0; j < after.size(); ++j) {
      const double mean_before = mean(before[i]);
      const double mean_after = mean(after[j]);
      const double spread_before = std::sqrt(mean_square(before[i], mean_before));
      const double spread_after = std::sqrt(mean_square(after[j], mean_after));
      double covariance = 0;
      for (std::size_t k = 0; k < Pilot::n_paths; ++k)
        covariance += (before[i][k] - mean_before) * (after[j][k] - mean_after) / Pilot::n_paths;
      if (!(std::abs(covariance) <= resolution * spread_before * spread_after) ||
          (i == j && std::abs(mean_after - mean_before) > resolution * spread_before))
        return false;
    }
  return true;
}

} // namespace

Point spread_of(const Columns &points) {
  Point spread;
  for (const std::vector<double> &column : points)
    spread.push_back(std::sqrt(mean_square(column, mean(column))));
  return spread;
}

Pilot::Pilot(const Langevin &langevin, Columns start, const RandomStream &random, double max_work)
    : langevin(langevin), coefficients(concatenated(langevin.drift, langevin.noise)),
      random(random), max_work(max_work), paths(langevin, std::move(start)),
      reach(spread_of(points())), switches_known_until(langevin.depends_on_time() ? 0 : infinity) {
  for (unsigned axis = 0; axis < langevin.dimension(); ++axis)
    origin.push_back(mean(points()[axis]));
}

Columns Pilot::coefficients_at(const Columns &points, double time) const {
  return evaluated(coefficients, langevin.drift.size() + langevin.noise.size(), points, time);
}

/// Along one axis: what drift and noise add to a step, and how much that changes from one to the
/// next.
struct Pilot::MeanSquares {
  double drift = 0, drift_change = 0, noise = 0, noise_change = 0;
};

std::vector<Pilot::MeanSquares> Pilot::take_steps(Paths &trial, Interval span,
                                                  std::size_t n_steps) {
  const unsigned dimension = langevin.dimension();
  const double length = span.width() / n_steps;
  std::vector<MeanSquares> axes(dimension);
  std::vector<double> normals(n_paths * langevin.noisy_axes.size());
  Columns before = coefficients_at(trial.position, span.lower + 1e-6 * length);
  for (std::size_t k = 0; k < n_steps; ++k) {
    random.normal(counter++, normals);
    const Columns from = trial.position;
    trial.step(span.lower + k * length, length, normals.data());
    Columns after = coefficients_at(trial.position, span.lower + (k + 1 - 1e-6) * length);
    for (std::size_t row = 0; row < before.size(); ++row) {
      const bool is_drift = row < dimension;
      if (!is_drift && langevin.noise[row - dimension].equals(0))
        continue;
      MeanSquares &axis = axes[is_drift ? row : row / dimension - 1];
      const double scale = (is_drift ? square(length) : length) / n_steps;
      (is_drift ? axis.drift : axis.noise) += scale * mean_square(before[row]);
      (is_drift ? axis.drift_change : axis.noise_change) +=
          scale * mean_square_difference(before[row], after[row]);
    }
    // To a path that bounces, the wall is a mirror beyond which the drift is reversed.
    for (unsigned axis = 0; axis < dimension; ++axis)
      if (langevin.region->reflects_along(axis))
        axes[axis].drift_change +=
            4 * square(length) / n_steps *
            bounced_drift(langevin, axis, from, trial, before, normals, length);
    before = std::move(after);
  }
  return axes;
}

/// About the factor by which the steps were too long.
double Pilot::roughness(const std::vector<MeanSquares> &axes, Interval span,
                        std::size_t n_steps) const {
  const Point room = langevin.region->clearance(span.at(1 - 1e-6));
  const Box walls_before = langevin.region->bounding_box(span.at(1e-6));
  const Box walls_after = langevin.region->bounding_box(span.at(1 - 1e-6));
  double worst = 0;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const MeanSquares &axis = axes[i];
    // Without noise, a path chatters on a jump of the drift however short its steps are.
    const double stride = axis.drift + (axis.noise > 0 ? axis.noise : square(0.03 * reach[i]));
    double wall_stride = 0;
    for (const auto end : {&Interval::lower, &Interval::upper})
      if (std::isfinite(walls_before[i].*end))
        wall_stride += square((walls_after[i].*end - walls_before[i].*end) / n_steps);
    for (const double excess :
         {std::sqrt(ratio(axis.drift_change, stride)) / max_bend,
          ratio(axis.noise_change, axis.noise + axis.drift) / square(max_noise_change),
          ratio(axis.drift + axis.noise + wall_stride, square(max_stride * room[i]))})
      worst = std::isnan(excess) ? infinity : std::max(worst, excess);
  }
  return worst;
}

double Pilot::next_stop(double end) {
  const double now = time();
  const double farthest = std::min(end, now + 2 * steps_per_stage * step);
  if (switches_known_until < farthest) {
    switches_known_until = now + 8 * (farthest - now);
    switches = langevin.switch_times({now, switches_known_until});
  }
  const auto next = std::ranges::upper_bound(switches, now * (1 + 1e-12) + 1e-12 * step);
  const double stop = next != switches.end() && *next < end * (1 - 1e-12) ? *next : end;
  // Two even stages are better than a full one and a scrap.
  const double n_stages = (stop - now) / (steps_per_stage * step);
  return n_stages <= 1 ? stop : now + (n_stages < 2 ? (stop - now) / 2 : steps_per_stage * step);
}

/// Returns false if there is no use in trying again.
bool Pilot::try_stage(double end) {
  // A pulse that is short beside the time asked for must not be stepped over.
  const double horizon = std::min(end, langevin.problem.period.value_or(infinity));
  const double longest =
      horizon / (langevin.depends_on_time() && !langevin.problem.period ? 256 : 16);
  step = std::min(step > 0 ? step : (std::isfinite(longest) ? longest : 1), longest);

  const Interval span{time(), next_stop(end)};
  const std::size_t n_steps = std::max(1.0, std::ceil(span.width() / step - 1e-9));
  n_steps_tried += n_steps;
  if (!(span.width() > 0 && span.upper < 1e100) || work() > max_work ||
      n_steps_tried > 1000 + 4 * max_work)
    return false;

  Paths trial = paths;
  trial.meet_walls(span.at(1e-9));
  // Walls that have jumped together leave nothing to follow.
  const double excess =
      trial.total_weight() > 0 ? roughness(take_steps(trial, span, n_steps), span, n_steps) : 1;
  const double length = span.width() / n_steps;
  // From a point where the drift or the noise vanishes, first steps look rough at every scale.
  first_length = std::max(first_length, length);
  const bool is_self_similar = work() == 0 && length < 1e-6 * first_length;
  if (excess > (is_self_similar ? 8 : 1.5)) {
    step = length * std::clamp(1 / excess, 0.1, 0.5);
    return true;
  }
  step = std::min(2 * step, length / std::sqrt(excess));
  paths = std::move(trial);
  const double work_so_far = work() + survival * n_steps;
  replace_absorbed();
  stages.push_back({span, n_steps, work_so_far, spread_of(points())});
  for (unsigned axis = 0; axis < langevin.dimension(); ++axis)
    reach[axis] = std::max(reach[axis], std::sqrt(mean_square(points()[axis], origin[axis])));
  return true;
}

/// Systematic resampling by weight.
void Pilot::replace_absorbed() {
  const double share = paths.total_weight() / n_paths;
  survival *= share;
  if (share == 1 || is_extinct())
    return;
  std::vector<std::size_t> copies;
  double cumulative = 0;
  for (std::size_t path = 0; path < n_paths; ++path)
    for (cumulative += paths.weight[path]; (copies.size() + 0.5) * share < cumulative;)
      copies.push_back(path);
  paths.keep(copies);
  std::ranges::fill(paths.weight, 1);
}

bool Pilot::advance_to(double end) {
  if (end == time())
    stages.push_back({{end, end}, 0, work(), Point(langevin.dimension())});
  while (time() < end && !is_extinct())
    if (!try_stage(end))
      return false;
  if (time() < end)
    stages.push_back({{time(), end}, 0, work(), Point(langevin.dimension())});
  return true;
}

bool Pilot::advance_until_absorbed() {
  while (!is_extinct())
    if (!try_stage(infinity))
      return false;
  return true;
}

std::optional<double> Pilot::settle() {
  const auto period = langevin.problem.period;
  while (!period && stages.empty())
    if (!try_stage(infinity))
      return std::nullopt;
  const auto in_whole_periods = [&](double span) {
    return period ? *period * std::max(1.0, std::ceil(span / *period - 1e-9)) : span;
  };
  if (!advance_to(in_whole_periods(time())))
    return std::nullopt;
  for (;;) {
    const double lag = in_whole_periods(time() / 2);
    const std::vector<Formula> features = memory_features(langevin, points());
    const Columns before = evaluated(Evaluator(features), features.size(), points(), 0);
    if (!advance_to(in_whole_periods(time() + lag)))
      return std::nullopt;
    if (has_forgotten(before, evaluated(Evaluator(features), features.size(), points(), 0)))
      return lag;
  }
}

Columns Pilot::scattered_points() const {
  constexpr double max_factor = 100;
  constexpr double max_speed_up = 1e4;
  std::vector<double> exponents(n_paths);
  random.uniform(counter, exponents);
  Columns scattered = points();
  for (std::vector<double> &column : scattered) {
    const double centre = mean(column);
    for (std::size_t i = 0; i < n_paths; ++i)
      column[i] = centre + (column[i] - centre) * std::pow(max_factor, exponents[i]);
  }
  const Columns usual = coefficients_at(points(), 0);
  const Columns there = coefficients_at(scattered, 0);
  Point limits;
  for (const std::vector<double> &row : usual)
    limits.push_back(max_speed_up * std::sqrt(mean_square(row)));
  for (std::size_t i = 0; i < n_paths; ++i) {
    bool is_fit = langevin.region->contains(point_at(scattered, i), 0);
    for (std::size_t row = 0; row < there.size(); ++row)
      is_fit = is_fit && std::abs(there[row][i]) <= limits[row];
    for (unsigned axis = 0; axis < langevin.dimension() && !is_fit; ++axis)
      scattered[axis][i] = points()[axis][i];
  }
  return scattered;
}

} // namespace rhoflow
