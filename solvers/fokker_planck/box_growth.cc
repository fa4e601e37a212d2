#include "solvers/fokker_planck/box_growth.h"

#include "solvers/fokker_planck/working_box.h"

namespace rhoflow::conforming {
namespace {

/// Beyond this, a fourth moment and the density under it leave the range of doubles.
constexpr double greatest_growth = 1e40;
/// The growth after which a quantity is called infinite. Each factor of 2 adds a sheet of cells.
constexpr std::array growth_to_infinity{1e18, 1e5, 1e3};
/// One step that is too long leaves a light tail with cells that hold nothing but round-off.
constexpr double cautious_step = 2.4;
constexpr std::array boldest_step{1e6, 30.0, 10.0};
constexpr double least_step = 1.16;

double sign_of(unsigned side) {
  return side % 2 == 0 ? -1 : 1;
}

double Interval::*end_of(unsigned side) {
  return side % 2 == 0 ? &Interval::lower : &Interval::upper;
}

} // namespace

BoxGrowth::BoxGrowth(const Model &model, const Vec &origin, const FittedMesh &first_mesh)
    : model(model), dynamics(model.problem), origin(origin), axes(first_mesh.axes()),
      first_box(model.problem.mesh ? Box() : first_mesh.box()) {}

double BoxGrowth::reach(const Box &box, unsigned side) const {
  return std::abs(box[side / 2].*end_of(side) - dot(axes[side / 2], origin));
}

/// ∫ dx / v from the side outwards. Infinite once it passes the last time.
double BoxGrowth::escape_time(const Box &box, unsigned side) const {
  constexpr double ratio = 1.25;
  // If v grows no faster than x log x, no term within the steps is so small a share of the sum.
  constexpr double converged = 1e-4;
  constexpr int max_steps = 400;
  if (std::isfinite(model.domain[side / 2].*end_of(side)))
    return infinity;
  const Vec way = sign_of(side) * axes.dual()[side / 2];
  double time = 0;
  double distance = reach(box, side);
  for (int k = 0; k < max_steps && time < model.last_finite_time(); ++k, distance *= ratio) {
    const double speed =
        sign_of(side) * dot(axes[side / 2], dynamics.drift(origin + distance * way, 0));
    if (!(speed > 0))
      break;
    const double term = (ratio - 1) * distance / speed;
    time += term;
    if (term <= converged * time)
      return time;
  }
  return infinity;
}

std::array<bool, 6> BoxGrowth::escapes(const FittedMesh &mesh, double share) const {
  std::array<bool, 6> found{};
  for (unsigned side = 0; side < 2 * first_box.size(); ++side)
    found[side] = escape_time(mesh.box(), side) < share * model.last_finite_time();
  return found;
}

bool BoxGrowth::blows_up(const FittedMesh &mesh, const BySide &leak, double least_leak) const {
  constexpr double next_to_no_time = 0.01;
  const auto is_final = escapes(mesh, next_to_no_time);
  for (unsigned side = 0; side < 6; ++side)
    if (is_final[side] && leak[side] > least_leak)
      return true;
  return false;
}

void BoxGrowth::record(const FittedMesh &mesh, const BySide &leak) {
  Trial trial{mesh.box(), leak, 0};
  for (unsigned side = 0; side < 2 * first_box.size(); ++side)
    trial.log_growth =
        std::fmax(trial.log_growth, std::log(reach(trial.box, side) / reach(first_box, side)));
  trials.push_back(std::move(trial));
}

std::optional<Box> BoxGrowth::next_box() const {
  const Trial &last = trials.back();
  if (last.log_growth > std::log(greatest_growth))
    return std::nullopt;
  const double tolerance = std::max(model.problem.tolerance.value, least_tolerance);
  const double longest = std::clamp(last.log_growth / 2, std::log(cautious_step),
                                    std::log(boldest_step[model.dim - 1]));
  Box box = last.box;
  for (unsigned side = 0; side < 2 * box.size(); ++side) {
    const double leak = last.leak[side];
    if (!(leak > 0.1 * allowed_leak))
      continue;
    // The error falls as this power of the reach: as observed, or at first as in a light tail.
    const double now = reach(last.box, side);
    double power = 1.5 * std::max(1.0, -std::log(leak * tolerance));
    if (trials.size() > 1)
      if (const Trial &before = trials.end()[-2]; reach(before.box, side) < now)
        power = std::log(before.leak[side] / leak) / std::log(now / reach(before.box, side));
    const double needed = std::log(leak / (0.02 * allowed_leak));
    const double step =
        power > 0 ? std::clamp(needed / power, std::log(least_step), longest) : longest;
    const double added = now * std::expm1(step);
    const double wall = model.domain[side / 2].*end_of(side);
    double &end = box[side / 2].*end_of(side);
    end = added > 0.7 * std::abs(wall - end) ? wall : end + sign_of(side) * added;
  }
  box = where_finite(model, axes, last.box, box);
  for (unsigned side = 0; side < 2 * box.size(); ++side)
    if (last.leak[side] > allowed_leak / 6 && reach(box, side) > 1.02 * reach(last.box, side))
      return box;
  return std::nullopt;
}

double BoxGrowth::fruitless_growth() const {
  if (trials.empty())
    return 1;
  const Trial &last = trials.back();
  const Trial *halfway = &trials.front();
  for (const Trial &trial : trials)
    halfway = trial.log_growth <= last.log_growth / 2 ? &trial : halfway;
  const double fall = std::log(sum_of(halfway->leak) / sum_of(last.leak));
  return fall > slowest_decay * (last.log_growth - halfway->log_growth) ? 1
                                                                        : std::exp(last.log_growth);
}

bool BoxGrowth::diverges() const {
  return fruitless_growth() > growth_to_infinity[model.dim - 1];
}

} // namespace rhoflow::conforming
