#pragma once

#include "solvers/particles/random.h"
#include "solvers/problem/sampling.h"

namespace rhoflow {

/// A potential f. Several points are stored by coordinate: `points[axis * n + i]`.
class Potential {
public:
  virtual ~Potential() = default;
  /// Computes f, an element of its subdifferential, or both: either pointer may be null.
  virtual void evaluate(const double *points, std::size_t n, double *values, double *gradients) = 0;
};

/// A variable that has a wall or is periodic.
struct BoundedAxis {
  unsigned axis;
  Interval side;
  bool is_periodic;
};

/// Markov chains that take their steps together. Walls reflect `ula`, and make the other methods
/// reject.
class Chains {
public:
  /// Throws an `InputError` if the potential is not finite at the start.
  Chains(std::unique_ptr<Potential> potential, std::vector<BoundedAxis> bounded,
         const Sampler &sampler, double temperature, std::size_t n_chains,
         std::vector<double> start, const RandomStream &random);

  void step();
  /// Throws an `InputError` that names the step size if a chain has run away.
  void require_finite() const;
  [[noreturn]] void report_divergence() const;

  std::size_t size() const { return accepted.size(); }
  std::size_t dimension() const { return position.size() / size(); }

  template <class Archive>
  void serialize(Archive &archive) {
    archive(position, accepted, n_steps_taken, step_size, next_draw, normals, log_uniforms, value,
            gradient, last_excess, n_reversals);
  }

  std::vector<double> position;
  std::vector<double> accepted; ///< For each chain, 1 if its last proposal was taken, else 0.
  std::uint64_t n_steps_taken = 0;
  double step_size;

private:
  void draw_numbers();
  double present_step_size() const;
  void propose(const double *noise, double *to) const;
  void fold_into_domain(std::vector<double> &points) const;
  void compute_log_ratios(const double *noise);
  void tune();

  std::unique_ptr<Potential> potential;
  std::vector<BoundedAxis> bounded;
  Sampler sampler;
  double temperature;

  RandomStream random;
  std::size_t steps_per_draw;
  std::size_t next_draw;
  std::vector<double> normals, log_uniforms;

  std::vector<double> value, gradient;
  std::vector<double> proposal, proposed_value, proposed_gradient, log_ratio;
  double last_excess = 0; ///< Of the acceptance over its goal.
  unsigned n_reversals = 0;
};

} // namespace rhoflow
