#include "solvers/sampling/chains.h"

#include "solvers/formula/simd.h"
#include "solvers/problem/input_error.h"

#include <bit>
#include <format>

namespace rhoflow {

Chains::Chains(std::unique_ptr<Potential> potential, std::vector<BoundedAxis> bounded,
               const Sampler &sampler, double temperature, std::size_t n_chains,
               std::vector<double> start, const RandomStream &random)
    : position(std::move(start)), accepted(n_chains, 1),
      step_size(sampler.step_size.value_or(1e-3 / temperature)), potential(std::move(potential)),
      bounded(std::move(bounded)), sampler(sampler), temperature(temperature), random(random),
      steps_per_draw(std::max<std::size_t>(1, 1024 / position.size())), next_draw(steps_per_draw),
      normals(steps_per_draw * position.size()), value(n_chains) {
  if (sampler.method != SamplingMethod::metropolis)
    gradient.resize(position.size());
  if (sampler.method != SamplingMethod::ula) {
    log_uniforms.resize(steps_per_draw * n_chains);
    proposal = position;
    proposed_value = log_ratio = value;
    proposed_gradient = gradient;
  }
  this->potential->evaluate(position.data(), size(), value.data(), gradient.data());
  const auto is_finite = [](double x) { return std::isfinite(x); };
  if (!std::ranges::all_of(value, is_finite) || !std::ranges::all_of(gradient, is_finite))
    throw InputError(keys::potential, "the potential or its gradient is not finite where a chain "
                                      "starts; give the domain walls, or start elsewhere");
}

void Chains::draw_numbers() {
  random.normal(n_steps_taken, normals);
  random.uniform(n_steps_taken, log_uniforms);
  simd::dispatch([&](auto) {
    for (double &number : log_uniforms)
      number = std::log(number);
  });
  next_draw = 0;
}

/// A tuned size suits the bulk of the law, and would leave a chain stuck where the potential is
/// steep. So every 8th step is 8 times shorter, every 16th 64 times, and so on.
double Chains::present_step_size() const {
  const int shortenings = std::clamp(std::countr_zero(n_steps_taken) - 2, 0, 10);
  return sampler.step_size ? step_size : step_size / (1U << 3 * shortenings);
}

void Chains::propose(const double *noise, double *to) const {
  const double spread = std::sqrt(2 * temperature * present_step_size());
  const double pull = gradient.empty() ? 0 : present_step_size();
  const double *const slope = gradient.empty() ? noise : gradient.data();
  const double *const from = position.data();
  const std::size_t n = position.size();
  simd::dispatch([=](auto) {
#pragma omp simd
    for (std::size_t k = 0; k < n; ++k)
      to[k] = from[k] + spread * noise[k] - pull * slope[k];
  });
}

void Chains::fold_into_domain(std::vector<double> &points) const {
  for (const BoundedAxis &bound : bounded) {
    const std::span row(&points[bound.axis * size()], size());
    simd::dispatch([&, side = bound.side](auto) {
      const auto wrapped = [&](double x, double period) {
        return x - period * std::floor((x - side.lower) / period);
      };
      if (bound.is_periodic)
        for (double &x : row)
          x = wrapped(x, side.width());
      else if (sampler.method == SamplingMethod::ula)
        for (double &x : row) {
          const double near = side.is_bounded() ? wrapped(x, 2 * side.width()) : x;
          x = near < side.lower ? 2 * side.lower - near
                                : (near > side.upper ? 2 * side.upper - near : near);
        }
    });
  }
}

/// The logarithm of the Metropolis-Hastings ratio. The way back from a wrapped proposal is the same
/// displacement reversed, so periodic variables need no sum over images.
void Chains::compute_log_ratios(const double *noise) {
  const std::size_t n = size();
  const double pull = std::sqrt(present_step_size() / (2 * temperature));
  simd::dispatch([&](auto) {
    const auto asymmetry = [&](std::size_t k) {
      const double shift = pull * (gradient[k] + proposed_gradient[k]);
      return shift * (noise[k] - shift / 2);
    };
    for (std::size_t i = 0; i < n; ++i)
      log_ratio[i] = (value[i] - proposed_value[i]) / temperature;
    if (n == 1) {
      double sum = 0;
#pragma omp simd reduction(+ : sum)
      for (std::size_t k = 0; k < gradient.size(); ++k)
        sum += asymmetry(k);
      log_ratio[0] += sum;
    } else
      for (std::size_t first = 0; first < gradient.size(); first += n)
#pragma omp simd
        for (std::size_t i = 0; i < n; ++i)
          log_ratio[i] += asymmetry(first + i);
    for (const BoundedAxis &bound : bounded)
      for (std::size_t i = 0; i < n && !bound.is_periodic; ++i)
        log_ratio[i] = bound.side.contains(proposal[bound.axis * n + i]) ? log_ratio[i] : -infinity;
  });
}

void Chains::step() {
  if (next_draw == steps_per_draw)
    draw_numbers();
  const std::size_t n = size();
  const std::size_t draw = next_draw++;
  const double *const noise = &normals[draw * position.size()];
  ++n_steps_taken;
  if (sampler.method == SamplingMethod::ula) {
    propose(noise, position.data());
    fold_into_domain(position);
    return potential->evaluate(position.data(), n, nullptr, gradient.data());
  }

  propose(noise, proposal.data());
  fold_into_domain(proposal);
  potential->evaluate(proposal.data(), n, proposed_value.data(), proposed_gradient.data());
  compute_log_ratios(noise);
  simd::dispatch([&](auto) {
    // Where the potential is undefined the ratio is too, and this rejects.
    for (std::size_t i = 0; i < n; ++i)
      accepted[i] = log_uniforms[draw * n + i] < log_ratio[i] ? 1 : 0;
    const auto take = [&](std::vector<double> &kept, std::vector<double> &proposed) {
      if (n == 1 && accepted[0] != 0)
        kept.swap(proposed);
      for (std::size_t first = 0; first < kept.size() && n > 1; first += n)
#pragma omp simd
        for (std::size_t i = 0; i < n; ++i) {
          const double before = kept[first + i];
          const double after = proposed[first + i];
          kept[first + i] = accepted[i] != 0 ? after : before;
        }
    };
    take(position, proposal);
    take(value, proposed_value);
    take(gradient, proposed_gradient);
  });
  if (!sampler.step_size && n_steps_taken <= sampler.burn_in && present_step_size() == step_size)
    tune();
}

/// Stochastic approximation, towards the acceptance rates that are best for Gaussian targets. The
/// gain falls only as the error changes sign, so a first guess that is decades off costs few steps.
void Chains::tune() {
  const double goal = sampler.method == SamplingMethod::mala ? 0.574 : 0.234 + 0.2 / dimension();
  double excess = -goal;
  for (const double ratio : log_ratio)
    excess += std::isnan(ratio) ? 0 : std::exp(std::min(ratio, 0.0)) / size();
  n_reversals += excess * last_excess < 0;
  last_excess = excess;
  step_size *= std::exp(2 * excess * std::pow(1 + n_reversals / 2.0, -0.75));

  // On a flat torus every proposal is accepted, however long.
  double room = bounded.size() < dimension() ? 1e100 : 0;
  for (const BoundedAxis &bound : bounded)
    room = std::max(room, std::min(bound.side.width(), 1e100));
  step_size = std::min(step_size, room * room / (2 * temperature));
}

void Chains::require_finite() const {
  if (!std::ranges::all_of(position, [](double x) { return std::abs(x) < 1e50; }))
    report_divergence();
}

void Chains::report_divergence() const {
  throw InputError(
      keys::step_size,
      std::format("a chain of {} with step size {:g} diverged, or left the region "
                  "where the potential is defined, by step {}; try a smaller step size",
                  name_of(sampler.method), step_size, n_steps_taken));
}

} // namespace rhoflow
