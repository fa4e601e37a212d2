#include "solvers/fokker_planck/far_field.h"

#include "solvers/analysis/bounds.h"
#include "solvers/fokker_planck/course.h"

#include <random>

namespace rhoflow::conforming {
namespace {

/// Two radii that are beyond any feature of a formula.
constexpr std::array far_radii{1e14, 1e16};

/// Whether a rate has grown between two radii that are a hundredfold apart.
bool has_grown(double near, double far) {
  return !(near < infinity) || far > 1.01 * near;
}

/// The limit of a rate, from its values at two such radii.
double limit_from(double near, double far) {
  return has_grown(near, far) ? infinity : (has_grown(far, near) ? 0 : far);
}

/// The least of `cost(point, direction)` over the unbounded directions at this radius, by a pattern
/// search from many starts.
template <class Cost>
double least_around(const Model &model, double radius, const Cost &cost) {
  const auto value_at = [&](Vec direction) {
    Vec base;
    for (unsigned d = 0; d < 3; ++d) {
      const Interval side = d < model.dim ? model.domain[d] : Interval{0, 0};
      base[d] = side.is_bounded() ? side.centre() : std::clamp(0.0, side.lower, side.upper);
      if (std::isfinite(direction[d] > 0 ? side.upper : side.lower))
        direction[d] = 0;
    }
    if (norm(direction) == 0)
      return infinity;
    const double value = cost(base + radius * normalized(direction), normalized(direction));
    return std::isnan(value) ? infinity : value;
  };
  std::mt19937_64 random(1);
  const auto draw = [&] {
    Vec direction;
    for (unsigned d = 0; d < model.dim; ++d)
      direction[d] = std::normal_distribution()(random);
    return normalized(direction);
  };
  double least = infinity;
  for (int start = 0; start < 12; ++start) {
    Vec best = draw();
    double value = value_at(best);
    const int n_trials = model.dim == 2 ? 6 : 80;
    for (double reach = 1; reach > 1e-11 && value < 1e4 * least; reach *= 0.7)
      for (int trial = 0; trial < n_trials; ++trial) {
        const Vec candidate = normalized(best + reach * draw());
        if (const double other = value_at(candidate); other < value)
          std::tie(best, value) = std::pair(candidate, other);
      }
    least = std::min(least, value);
  }
  return least;
}

/// The least decay rate between absorbing ends, by finite volumes in the symmetric form and
/// bisection on the signs of the pivots.
double least_rate_between(const Evaluator &velocity, const Evaluator &diffusion, Interval ends,
                          std::size_t n_cells) {
  const double width = ends.width() / n_cells;
  std::vector<double> middles(n_cells);
  for (std::size_t c = 0; c < n_cells; ++c)
    middles[c] = ends.lower + (c + 0.5) * width;
  const std::array arguments{Argument(middles)};
  auto bias = velocity(arguments, n_cells);
  auto rates = diffusion(arguments, n_cells);
  for (std::size_t c = 0; c < n_cells; ++c) {
    bias[c] = std::exp(bias[c] * width / (2 * rates[c]));
    rates[c] /= width * width;
  }
  const auto is_below = [&](double rate) {
    double pivot = infinity;
    for (std::size_t c = 1; c < n_cells && pivot > 0; ++c)
      pivot = rates[c] * bias[c] + rates[c - 1] / bias[c - 1] - rate -
              rates[c - 1] * rates[c - 1] / pivot;
    return pivot > 0;
  };
  // The pivots' round-off hides smaller rates.
  Interval rate{1e-13 * rates[0], rates[0]};
  if (!is_below(rate.lower))
    return 0;
  while (rate.upper > 1.0001 * rate.lower) {
    const double middle = std::sqrt(rate.lower * rate.upper);
    (is_below(middle) ? rate.lower : rate.upper) = middle;
  }
  return rate.lower;
}

/// The edge to about a percent, where the drift keeps changing and `length` is the least of D / b.
/// Ever longer and finer windows far out have it as the limit of their least rate.
std::optional<double> rippled_edge(const Model &model, const Formula &velocity, double sign,
                                   double length) {
  constexpr std::size_t most_cells = 1 << 19;
  const Evaluator drift(velocity);
  const Evaluator diffusion(model.problem.diffusion[0]);
  const double start = sign * 1e8 * length;
  double last = 0;
  double width = 1000 * length;
  for (std::size_t n_cells = 1 << 13; n_cells <= most_cells; n_cells *= 4, width *= 2) {
    const double rate = least_rate_between(drift, diffusion, {start, start + width}, n_cells);
    if (std::abs(rate - last) < 0.005 * rate)
      return rate;
    last = rate;
  }
  return std::nullopt;
}

/// Whether the formula has a periodic function of something that is unbounded in the domain.
bool has_ripples(const Formula &formula, const Box &domain) {
  using enum Operation;
  const Tape tape(formula);
  const auto ranges = step_bounds(tape, domain);
  return std::ranges::any_of(tape.steps, [&](const Tape::Step &step) {
    return std::ranges::contains(std::array{sin, cos, tan, floor, mod}, step.formula.operation()) &&
           !ranges[step.operands[0]].is_bounded();
  });
}

} // namespace

Continuum continuum_on_line(const Model &model) {
  const FokkerPlanckProblem &problem = model.problem;
  const Formula &diffusion = problem.diffusion[0];
  const Formula velocity =
      problem.force[0] - problem.potential.derivative(0) - diffusion.derivative(0);
  const Formula speed = velocity + diffusion.derivative(0) / 2;
  const Tape rate(speed * speed / (4 * diffusion));
  Continuum least;
  for (const double side : {model.domain[0].lower, model.domain[0].upper}) {
    if (std::isfinite(side))
      continue;
    // So short a stretch adds nothing to the bounds, and yet holds whole ripples.
    const auto [near, far] = std::apply(
        [&](auto... radii) {
          return std::pair(
              bounds(rate, std::array{side > 0 ? Interval{radii, radii * (1 + 1e-9)}
                                               : Interval{-radii * (1 + 1e-9), -radii}})...);
        },
        far_radii);
    if (!(rate(std::array{std::copysign(far_radii[0], side)}) < infinity) ||
        (near.lower > 0 && has_grown(near.lower, far.lower)))
      continue;
    Continuum own{limit_from(near.upper, far.upper)};
    if (own.edge > 0 && !(far.width() < 1e-7 * far.lower)) {
      const double length =
          std::sqrt(diffusion(std::array{std::copysign(far_radii[0], side)}) / (4 * own.edge));
      const auto edge = rippled_edge(model, velocity, std::copysign(1, side), length);
      if (!edge)
        return {infinity, Continuum::Kind::undecided};
      own = {*edge, Continuum::Kind::estimated};
    }
    least = own.edge < least.edge ? own : least;
  }
  return least;
}

Continuum continuum_of_gradient(const Model &model) {
  const Tape potential(model.problem.potential);
  const auto edge_at = [&](double radius) {
    const double slope = least_around(
        model, radius, [&](const Vec &x, const Vec &) { return potential(x) / radius; });
    return std::pow(std::max(slope, 0.0), 2) / (4 * *model.problem.temperature);
  };
  const double near = edge_at(far_radii[0]);
  const double edge = limit_from(near, near < infinity ? edge_at(far_radii[1]) : infinity);
  // An absorbing wall that goes on for ever raises the edge, and ripples move it.
  const bool has_endless_exit = std::ranges::any_of(model.absorbing_walls, [&](unsigned wall) {
    for (unsigned d = 0; d < model.dim; ++d)
      if (d != wall / 2 && !model.domain[d].is_bounded())
        return true;
    return false;
  });
  if (edge < infinity && (has_endless_exit || has_ripples(model.problem.potential, model.domain)))
    return {infinity, Continuum::Kind::undecided};
  return {edge};
}

bool confines_strongly(const Model &model, double length) {
  // Nearer than `far_radii`, so that the search resolves a valley as wide as `length`.
  constexpr std::array radii{1e3, 1e5};
  const PointDynamics dynamics(model.problem);
  const auto rate = [&](const Vec &x, double speed) {
    double trace = 0;
    for (unsigned d = 0; d < model.dim; ++d)
      trace += dynamics.diffusion(x, 0, d, d);
    return speed * speed / trace;
  };
  const auto slowest = [&](double radius) {
    return least_around(model, radius * length, [&](const Vec &x, const Vec &) {
      return rate(x, norm(dynamics.drift(x, 0)));
    });
  };
  const auto fastest_radial = [&](double radius) {
    return 1 / least_around(model, radius * length, [&](const Vec &x, const Vec &direction) {
             return 1 / rate(x, dot(dynamics.drift(x, 0), direction));
           });
  };
  return has_grown(slowest(radii[0]), slowest(radii[1])) &&
         has_grown(fastest_radial(radii[0]), fastest_radial(radii[1]));
}

} // namespace rhoflow::conforming
