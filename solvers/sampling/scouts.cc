#include "solvers/sampling/scouts.h"

#include "solvers/formula/simd.h"

namespace rhoflow {
namespace {

class ScoutChains {
public:
  ScoutChains(const Marginal &law, const Slope &slope, const Point &scale,
              std::span<const Scout> scouts, const RandomStream &random)
      : position(law.dimension()), coldness(scouts.size(), 1), law(law), slope(slope), scale(scale),
        random(random), n(scouts.size()), pace(n, 1), normals(n * law.dimension()),
        uniforms(normals.size() + n), moves(normals.size()) {
    // The first steps are short, so as to stay in a narrow well.
    constexpr double first_step = 1e-4;
    for (unsigned axis = 0; axis < law.dimension(); ++axis) {
      for (const Scout &scout : scouts)
        position[axis].push_back(scout.start[axis]);
      mean_squares.emplace_back(n, std::pow(first_step * scale[axis], -2));
    }
    proposal = position;
    slope(position, energy, gradient);
    clean(gradient);
  }

  void step(std::uint64_t counter) {
    random.normal(counter, normals);
    random.uniform(counter, uniforms);
    propose();
    slope(proposal, proposed_energy, proposed_gradient);
    clean(proposed_gradient);
    compute_log_ratios();
    for (std::size_t i = 0; i < n; ++i) {
      if (!(std::log(uniforms[normals.size() + i]) < log_ratio[i]))
        continue;
      energy[i] = proposed_energy[i];
      for (unsigned axis = 0; axis < law.dimension(); ++axis) {
        position[axis][i] = proposal[axis][i];
        gradient[axis][i] = proposed_gradient[axis][i];
      }
    }
  }

  /// The step along a variable is the pace over the root mean square of the slope along it.
  void tune(double gain) {
    constexpr double goal = 0.4;
    for (std::size_t i = 0; i < n; ++i) {
      const double acceptance = log_ratio[i] < 0 ? std::exp(log_ratio[i]) : log_ratio[i] >= 0;
      pace[i] = std::min(pace[i] * std::exp(gain * (acceptance - goal)), 1e30);
    }
    for (unsigned axis = 0; axis < law.dimension(); ++axis)
      for (std::size_t i = 0; i < n; ++i)
        mean_squares[axis][i] +=
            gain / 5 * (std::pow(coldness[i] * gradient[axis][i], 2) - mean_squares[axis][i]);
  }

  Columns position;
  std::vector<double> coldness; ///< The law's temperature over the scout's.

private:
  /// The proposal is valid with any function in place of the gradient.
  static void clean(Columns &slopes) {
    for (std::vector<double> &column : slopes)
      for (double &value : column)
        value = std::abs(value) < 1e150 ? value : 0;
  }

  void propose() {
    for (unsigned axis = 0; axis < law.dimension(); ++axis) {
      const Interval side = law.domain[axis];
      // Where the law is flat, its extent limits the step.
      const double flattest = std::pow(std::min(side.width(), 1e3 * scale[axis]), -2);
      const std::size_t row = axis * n;
      simd::dispatch([&](auto) {
#pragma omp simd
        for (std::size_t i = 0; i < n; ++i) {
          const double move =
              normals[row + i] * pace[i] / std::sqrt(mean_squares[axis][i] + flattest);
          const double chance =
              compute(Operation::sigmoid, -move * coldness[i] * gradient[axis][i]);
          moves[row + i] = uniforms[row + i] < chance ? move : -move;
          proposal[axis][i] = position[axis][i] + moves[row + i];
        }
      });
      if (law.periodic[axis])
        for (double &x : proposal[axis])
          x = side.lower + compute(Operation::mod, x - side.lower, side.width());
    }
  }

  void compute_log_ratios() {
    log_ratio.resize(n);
    for (std::size_t i = 0; i < n; ++i)
      log_ratio[i] = std::isfinite(proposed_energy[i])
                         ? coldness[i] * (energy[i] - proposed_energy[i])
                         : -infinity;
    for (unsigned axis = 0; axis < law.dimension(); ++axis) {
      simd::dispatch([&](auto) {
#pragma omp simd
        for (std::size_t i = 0; i < n; ++i) {
          const double move = coldness[i] * moves[axis * n + i];
          log_ratio[i] += compute(Operation::softplus, move * gradient[axis][i]) -
                          compute(Operation::softplus, -move * proposed_gradient[axis][i]);
        }
      });
      for (std::size_t i = 0; i < n; ++i)
        log_ratio[i] = law.domain[axis].contains(proposal[axis][i]) ? log_ratio[i] : -infinity;
    }
  }

  const Marginal &law;
  const Slope &slope;
  const Point &scale;
  RandomStream random;
  std::size_t n;
  std::vector<double> pace, normals, uniforms, moves, energy, proposed_energy, log_ratio;
  Columns gradient, proposal, proposed_gradient, mean_squares;
};

} // namespace

std::vector<Columns> run_scouts(const Marginal &law, const Slope &slope, const Point &scale,
                                std::span<const Scout> scouts, std::size_t n_steps,
                                const RandomStream &random) {
  constexpr std::size_t most_numbers = 1 << 22;
  // Of the first half, this share goes to cooling.
  constexpr double cooling = 0.6;
  ScoutChains chains(law, slope, scale, scouts, random);
  const std::size_t half = n_steps / 2;
  for (std::size_t step = 0; step < half; ++step) {
    const double done = 1.0 * step / half;
    for (std::size_t i = 0; i < scouts.size(); ++i)
      chains.coldness[i] = std::pow(scouts[i].heat, std::min(0.0, done / cooling - 1));
    chains.step(step);
    chains.tune(std::min(1.0, 0.05 + 2.5 * (1 - done) * (1 - done)));
  }

  const std::size_t n_kept =
      std::clamp<std::size_t>(most_numbers / (law.dimension() * scouts.size()), 32, 256);
  const std::size_t stride = 1 + (half - 1) / n_kept;
  std::vector<Columns> clouds(scouts.size(), Columns(law.dimension()));
  for (std::size_t step = 0; step < half; ++step) {
    chains.step(half + step);
    for (std::size_t i = 0; i < scouts.size() && step % stride == 0; ++i)
      for (unsigned axis = 0; axis < law.dimension(); ++axis)
        clouds[i][axis].push_back(chains.position[axis][i]);
  }
  return clouds;
}

} // namespace rhoflow
