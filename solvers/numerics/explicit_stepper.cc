#include "solvers/numerics/explicit_stepper.h"

#include "solvers/formula/simd.h"
#include "solvers/numerics/parallel.h"

#include <random>
#include <utility>

namespace rhoflow {
namespace {

constexpr double max_chebyshev_stages = 100;
constexpr double reach_per_squared_stage = 0.65;
constexpr unsigned radius_lifetime = 20;

struct Term {
  double factor;
  const Vector &vector;
};

/// `sum` may be one of the terms.
template <class... Terms>
void combine(Vector &sum, const Term &first, const Terms &...rest) {
  sum.resize(first.vector.size());
  const std::array factors{first.factor, rest.factor...};
  const std::array entries{first.vector.data(), rest.vector.data()...};
  double *const result = sum.data();
  for_each_chunk(sum.size(), 1 << 17, [&](const Chunk &chunk) {
    simd::dispatch([=](auto) {
#pragma omp simd
      for (std::size_t i = chunk.first; i < chunk.first + chunk.size; ++i) {
        double total = 0;
        for (std::size_t k = 0; k < factors.size(); ++k)
          total += factors[k] * entries[k][i];
        result[i] = total;
      }
    });
  });
}

/// A Chebyshev polynomial's value and first two derivatives.
struct ChebyshevJet {
  double value, slope, curvature;
};

std::vector<ChebyshevJet> chebyshev_jets(unsigned degree, double x) {
  std::vector<ChebyshevJet> jets{{1, 0, 0}, {x, 1, 0}};
  for (unsigned j = 2; j <= degree; ++j) {
    const ChebyshevJet last = jets[j - 1];
    const ChebyshevJet before = jets[j - 2];
    jets.push_back({2 * x * last.value - before.value,
                    2 * (last.value + x * last.slope) - before.slope,
                    2 * (2 * last.slope + x * last.curvature) - before.curvature});
  }
  return jets;
}

} // namespace

ExplicitStepper::ExplicitStepper(OdeSystem system_, Vector start, double start_time,
                                 double max_step)
    : system(std::move(system_)), now(start_time), max_step(max_step), current(std::move(start)) {
  evaluate(now, current, current_rate);
  // A first step that moves the state by a few hundred times the allowed error.
  const double speed = system.error_size(current_rate);
  proposed_step[dormand_prince] = speed > 0 ? 300 / speed : infinity;
}

void ExplicitStepper::evaluate(double time, const Vector &state, Vector &rate) {
  rate.resize(state.size());
  system.rate(time, state, rate);
  ++evaluations;
}

double ExplicitStepper::try_dormand_prince(double step) {
  const Vector &k1 = current_rate;
  auto &[k2, k3, k4, k5, k6] = work;
  const auto stage = [&](double fraction, Vector &rate, auto... terms) {
    combine(next, Term{1, current}, Term{step * terms.factor, terms.vector}...);
    evaluate(now + fraction * step, next, rate);
  };
  stage(0.2, k2, Term{0.2, k1});
  stage(0.3, k3, Term{3.0 / 40, k1}, Term{9.0 / 40, k2});
  stage(0.8, k4, Term{44.0 / 45, k1}, Term{-56.0 / 15, k2}, Term{32.0 / 9, k3});
  stage(8.0 / 9, k5, Term{19372.0 / 6561, k1}, Term{-25360.0 / 2187, k2}, Term{64448.0 / 6561, k3},
        Term{-212.0 / 729, k4});
  stage(1, k6, Term{9017.0 / 3168, k1}, Term{-355.0 / 33, k2}, Term{46732.0 / 5247, k3},
        Term{49.0 / 176, k4}, Term{-5103.0 / 18656, k5});
  stage(1, next_rate, Term{35.0 / 384, k1}, Term{500.0 / 1113, k3}, Term{125.0 / 192, k4},
        Term{-2187.0 / 6784, k5}, Term{11.0 / 84, k6});
  combine(k2, Term{71.0 / 57600, k1}, Term{-71.0 / 16695, k3}, Term{71.0 / 1920, k4},
          Term{-17253.0 / 339200, k5}, Term{22.0 / 525, k6}, Term{-1.0 / 40, next_rate});
  return step * system.error_size(k2);
}

/// The damped second-order method of Sommeijer, Shampine and Verwer.
double ExplicitStepper::try_chebyshev(double step) {
  const auto n_stages =
      1 + static_cast<unsigned>(std::sqrt(1 + step * spectral_radius / reach_per_squared_stage));
  const double shift = 1 + 2.0 / (13 * n_stages * n_stages);
  const auto jets = chebyshev_jets(n_stages, shift);
  const double stretch = jets.back().slope / jets.back().curvature;
  const auto b = [&](unsigned j) {
    const ChebyshevJet &jet = jets[std::max(j, 2U)];
    return jet.curvature / (jet.slope * jet.slope);
  };

  Vector &older = work[0];
  older = current;
  combine(next, Term{1, current}, Term{b(1) * stretch * step, current_rate});
  for (unsigned j = 2; j <= n_stages; ++j) {
    evaluate(now + b(j - 1) * jets[j - 1].slope * stretch * step, next, next_rate);
    const double mu = 2 * shift * b(j) / b(j - 1);
    const double nu = -b(j) / b(j - 2);
    const double advance = step * mu * stretch / shift;
    combine(older, Term{1 - mu - nu, current}, Term{mu, next}, Term{nu, older},
            Term{advance, next_rate},
            Term{-advance * (1 - b(j - 1) * jets[j - 1].value), current_rate});
    older.swap(next);
  }
  evaluate(now + step, next, next_rate);
  combine(older, Term{0.8, current}, Term{-0.8, next}, Term{0.4 * step, current_rate},
          Term{0.4 * step, next_rate});
  return system.error_size(older);
}

/// A power iteration on differences of the rate, which goes on from the last direction found.
void ExplicitStepper::estimate_spectral_radius() {
  const auto norm = [&](const Vector &part) {
    return std::sqrt(system.team->sum(part.squaredNorm()));
  };
  if (!(norm(stiffest_direction) > 0)) {
    // The rate itself lies along the slow directions; scattering it reaches the others.
    std::minstd_rand random;
    std::uniform_real_distribution<double> factor(-1, 2);
    stiffest_direction = current_rate.unaryExpr([&](double v) { return v * factor(random); });
  }
  const double distance = 1e-9 * norm(current);
  double radius = 0;
  for (int iteration = 0; iteration < 12 && norm(stiffest_direction) > 0; ++iteration) {
    combine(next, Term{1, current}, Term{distance / norm(stiffest_direction), stiffest_direction});
    evaluate(now, next, stiffest_direction);
    stiffest_direction -= current_rate;
    const double before = std::exchange(radius, norm(stiffest_direction) / distance);
    if (std::abs(radius - before) < 0.03 * radius)
      break;
  }
  // A point that crossed a jump of the rate gives a huge quotient, which says nothing.
  const double plausible = 1e3 / proposed_step[dormand_prince];
  if (!(radius < plausible))
    stiffest_direction.resize(0);
  spectral_radius = radius < plausible ? 1.2 * radius : spectral_radius;
  radius_age = 0;
}

void ExplicitStepper::choose_method() {
  constexpr unsigned trial_length = 5;
  constexpr unsigned n_measured = 3;
  if (--stint.n_steps_left == n_measured)
    stint = {n_measured, now, evaluations};
  if (stint.n_steps_left > 0)
    return;
  const double pace = (now - stint.mark_time) / (evaluations - stint.mark_evaluations);
  const bool was_on_trial = pace_to_beat.has_value();
  const bool has_won = was_on_trial && pace > 1.1 * *pace_to_beat;
  if (was_on_trial)
    stint_length = has_won ? 24 : 2 * stint_length;
  stint.n_steps_left = was_on_trial ? stint_length : trial_length;
  pace_to_beat = was_on_trial ? std::nullopt : std::optional(pace);
  if (has_won)
    return;
  method = method == chebyshev ? dormand_prince : chebyshev;
  if (method == chebyshev) {
    proposed_step[chebyshev] = proposed_step[dormand_prince];
    radius_age = radius_lifetime;
  }
}

bool ExplicitStepper::step_towards(double end) {
  for (int attempt = 0; attempt < 60; ++attempt) {
    double &proposed = proposed_step[method];
    if (method == chebyshev) {
      if (radius_age >= radius_lifetime || (attempt > 0 && radius_age > 3))
        estimate_spectral_radius();
      proposed = std::min(proposed, reach_per_squared_stage * max_chebyshev_stages *
                                        max_chebyshev_stages / spectral_radius);
    }
    proposed = std::min(proposed, max_step);
    const double n_steps_left = std::ceil((end - now) / proposed * (1 - 1e-12));
    const double step = (end - now) / std::max(n_steps_left, 1.0);
    if (n_steps_left > 1 && !(step > 1e-13 * now))
      break;

    const double error = method == chebyshev ? try_chebyshev(step) : try_dormand_prince(step);
    const double growth = 0.85 * std::pow(error, method == chebyshev ? -1.0 / 3 : -1.0 / 5);
    if (!(error <= 1)) {
      proposed = step * (growth > 0.2 ? growth : 0.2);
      continue;
    }
    proposed = std::min(step * growth, attempt > 0 ? step : std::max(5 * step, proposed));
    now = n_steps_left > 1 ? now + step : end;
    current.swap(next);
    current_rate.swap(next_rate);
    ++radius_age;
    choose_method();
    return true;
  }
  return false;
}

} // namespace rhoflow
