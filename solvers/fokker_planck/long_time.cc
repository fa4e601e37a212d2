#include "solvers/fokker_planck/long_time.h"

#include <boost/pending/disjoint_sets.hpp>

namespace rhoflow::conforming {
namespace {

double size_of(const Generator &generator, const Vector &u) {
  return total_size(*generator.space, generator.masses_of(u));
}

bool has_cheap_solves(const Resolvent &resolvent) {
  return resolvent.generator.space->dim < 3 || resolvent.is_conservative();
}

/// By the power method, so that its time is 1 / (shift + gap).
SlowMode slowest_response(const Resolvent &resolvent, const Vector &settled) {
  constexpr int max_powers = 3;
  const Generator &generator = resolvent.generator;
  // Below this, nothing is a rare event, and a solve that is costly is not repeated.
  const double ordinary = has_cheap_solves(resolvent) ? 0 : 10 / generator.pace(settled);
  SlowMode mode{generator.state_with(slow_probe(generator, generator.masses_of(settled))),
                infinity};
  for (int power = 0; power < max_powers && mode.time > ordinary; ++power) {
    mode.shape = resolvent.solve_roughly(mode.shape);
    mode.shape.tail(generator.n_exits()).setZero();
    if (generator.n_exits() == 0)
      mode.shape -= generator.mass_of(mode.shape) * settled;
    mode.time = size_of(generator, mode.shape);
    mode.shape /= mode.time;
  }
  if (!has_cheap_solves(resolvent))
    mode.shape = Vector();
  return mode;
}

/// How many e-folds of the density lie between the bulk of the masses and the lowest exit, where
/// detailed balance tells. Else zero.
double climb_to_exit(const Generator &generator, const Vector &masses) {
  const Space &space = *generator.space;
  const Model &model = generator.level.model;
  if (model.dim > 1 && !model.is_gradient_flow)
    return 0;
  const Coefficients &coefficients = generator.coefficients;
  const Samples potential = model.potential(space.points, generator.time)[0];
  const double peak = space.team->max(masses.head(space.n_nodes).maxCoeff());
  double height = 0;
  double bulk = -infinity;
  double exit = infinity;
  for (std::size_t point = 0; point < space.n_points(); ++point) {
    if (model.is_gradient_flow)
      height = potential[point] / *model.problem.temperature;
    else
      height -=
          space.weights[point] * coefficients.velocity[0][point] / coefficients.diffusion[0][point];
    const unsigned node = space.node_of[point];
    bulk = masses[node] == peak ? height : bulk;
    exit = generator.is_fixed[node] ? std::min(exit, height) : exit;
  }
  const double climb = space.team->min(exit) - space.team->max(bulk);
  return std::isfinite(climb) && generator.outflow.isZero(0) ? climb : 0;
}

bool is_in_pieces(const Mesh &mesh) {
  boost::disjoint_sets_with_storage<> pieces(mesh.n_vertices);
  for (const Cell &cell : mesh.cells)
    for (const unsigned vertex : std::span(cell.vertices).first(1U << mesh.dim))
      pieces.union_set(cell.vertices[0], vertex);
  return std::ranges::any_of(mesh.cells, [&](const Cell &cell) {
    return pieces.find_set(cell.vertices[0]) != pieces.find_set(mesh.cells[0].vertices[0]);
  });
}

/// Takes implicit steps while they help. The error is the last change.
Limit stepped_to_rest(const Resolvent &resolvent, Vector u) {
  constexpr int max_steps = 6;
  const Generator &generator = resolvent.generator;
  double change = infinity;
  for (int step = 0; step < max_steps && change > 0.01 * generator.level.accuracy; ++step) {
    // Other factors leak mass, which a residual in flux form makes up for.
    Vector next = resolvent.is_conservative() ? resolvent.image(u)
                                              : u - resolvent.solve_roughly(generator * u);
    next /= generator.mass_of(next);
    change = size_of(generator, next - u);
    u = std::move(next);
    if (!std::isfinite(change))
      throw Stalled("a linear system is singular");
  }
  SlowMode slowest = slowest_response(resolvent, u);
  return {std::move(u), std::move(slowest), change};
}

/// Lowers the shift until it is below the gap, or below 1 / horizon.
Limit state_at_rest(const Generator &generator, const Vector &start, double horizon) {
  // A shift this far below the gap ends the iteration at once, and still measures the gap.
  constexpr double below_gap = 1e-12;
  constexpr double max_contraction = 0.01;
  const double slowest_node =
      generator.space->team->min(generator.diagonal.head(generator.n_nodes()).minCoeff());
  auto use = Resolvent::Use::solver;
  for (double shift = below_gap * slowest_node;; use = Resolvent::Use::rare_events) {
    Limit limit = stepped_to_rest(Resolvent(generator, shift, use), start);
    // Each step multiplies the slowest mode by shift / (shift + gap).
    const double contraction = shift * limit.slowest.time;
    if (contraction < max_contraction || shift * horizon < 1)
      return limit;
    const bool is_last = !resolves_rare_events(generator) || shift < least_share * slowest_node;
    if (is_last && keeps_mass_apart(generator.level))
      return {std::move(limit.u), {}, limit.error};
    if (is_last)
      throw OutOfReach(
          resolves_rare_events(generator)
              ? "the stationary state depends on a passage that never happens, or is too rare for "
                "double precision"
              : "the stationary state depends on a passage so rare that it needs direct factors on "
                "one rank");
    shift *= below_gap * std::clamp(std::abs(1 / contraction - 1), below_gap, 1.0);
  }
}

} // namespace

Vector slow_probe(const Generator &generator, const Vector &settled) {
  const Space &space = *generator.space;
  // An even spread reaches every basin, and a tilt tells apart those that mirror each other.
  Vector spread = generator.mass;
  spread.tail(generator.n_exits()).setZero();
  spread /= total(space, spread);
  if (generator.n_exits() > 0)
    return spread;
  Vector tilt = Vector::Zero(settled.size());
  for (std::size_t point = 0; point < space.n_points(); ++point)
    tilt[space.node_of[point]] =
        settled[space.node_of[point]] * dot(space.position(point), {1, 0.73, 0.41});
  space.update_ghosts(tilt.data());
  tilt -= total(space, tilt) * settled;
  const Vector probe = spread - settled + tilt / total_size(space, tilt);
  return probe / total_size(space, probe);
}

bool keeps_mass_apart(const Level &level) {
  const FokkerPlanckProblem &problem = level.model.problem;
  const unsigned dim = problem.dimension();
  for (unsigned d = 0; d < dim; ++d)
    if (problem.diffusion[d * dim + d].equals(0) && problem.force[d].equals(0) &&
        !problem.potential.depends_on(d))
      return true;
  return problem.mesh && is_in_pieces(level.space->whole_mesh());
}

Limit stationary_state(const Generator &generator, const Vector &start) {
  return state_at_rest(generator, start, infinity);
}

SlowMode slowest_mode(const Generator &generator, double horizon) {
  const Vector even = Vector::Ones(generator.mass.size());
  SlowMode mode =
      generator.n_exits() == 0
          ? state_at_rest(generator, even, horizon).slowest
          : slowest_response(Resolvent(generator, 1 / std::min(horizon, 1 / least_share)), even);
  mode.time = std::min(mode.time, horizon);
  return mode;
}

Absorption absorption_of(const Generator &generator, const Vector &masses, const Vector &early) {
  const Space &space = *generator.space;
  const std::size_t n_exits = generator.n_exits();
  const double mass = total(space, masses);
  constexpr const char *too_long =
      "the mean exit time is infinite, or too long for double precision";
  if (climb_to_exit(generator, masses) > -std::log(least_share))
    throw OutOfReach(too_long);
  for (const auto use : {Resolvent::Use::solver, Resolvent::Use::rare_events}) {
    const Resolvent inverse(generator, 0, use);
    Vector integral = generator.masses_of(inverse.solve(generator.state_with(masses)));
    if (!(surviving(space, integral) * generator.spectral_bound < 1 / least_share))
      throw OutOfReach(too_long);
    // All mass must arrive. What round-off leaks instead shortens the time by the same share.
    const double defect = std::abs(integral.tail(n_exits).sum() - mass);
    if (defect > generator.level.accuracy && !inverse.is_conservative() &&
        resolves_rare_events(generator))
      continue;
    if (!(defect < 0.1))
      throw Stalled("the exit is so rare that round-off leaks the mass first");
    Vector occupation = inverse.solve(early);
    occupation.tail(n_exits).setZero();
    SlowMode slowest{{}, size_of(generator, occupation)};
    if (slowest.time > 0)
      occupation /= slowest.time;
    // A trap may be seldom entered, but hard to leave.
    if (has_cheap_solves(inverse))
      slowest = slowest_response(inverse, occupation);
    return {std::move(integral), {std::move(occupation), std::move(slowest), defect}};
  }
  std::unreachable();
}

bool outlasts_round_off(const Generator &generator, const Vector &u, double time) {
  // The symmetric factors leak at about 1e-16 of the spectral bound.
  const double least_shift = 1e-14 * generator.spectral_bound;
  if (time * least_shift < 1)
    return false;
  const Resolvent resolvent(generator, least_shift);
  Vector moving = u - generator.ground;
  for (int step = 0; step < 4; ++step)
    generator.remove_mass(moving = resolvent.image(moving));
  return !(generator.norm(moving) < 0.01 * generator.level.accuracy);
}

} // namespace rhoflow::conforming
