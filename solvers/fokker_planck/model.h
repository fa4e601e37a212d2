#pragma once

#include "solvers/formula/evaluator.h"
#include "solvers/problem/fokker_planck.h"
#include "solvers/problem/keys.h"

namespace rhoflow::conforming {

/// A formula's values at many points. A constant is stored once.
class Samples {
public:
  Samples(std::vector<double> values = {0})
      : values(std::move(values)), mask(this->values.size() == 1 ? 0 : -1) {}

  double operator[](std::size_t point) const { return values[point & mask]; }

private:
  std::vector<double> values;
  std::size_t mask;
};

/// Evaluates formulas in the variables and t. A value that is not finite is blamed on the key.
class Sampler {
public:
  Sampler(std::vector<Formula> formulas, const Key &key);
  std::vector<Samples> operator()(const Columns &points, double time) const;

private:
  std::vector<Formula> formulas;
  const Key *key;
  Evaluator evaluator;
};

/// v in J = v ρ - D ∇ρ, for this potential in place of the problem's.
std::vector<Formula> velocity_formulas(const FokkerPlanckProblem &problem,
                                       const Formula &potential);

/// What follows from a problem's formulas alone.
struct Model {
  /// Throws an `InputError` if the problem asks for something that does not exist.
  explicit Model(const FokkerPlanckProblem &problem);

  /// The potential, the force and the diffusion.
  std::vector<Formula> dynamics() const;
  std::vector<Formula> dynamics_and_walls() const;
  /// The dynamics, the start and the averages: all that the mesh must fit.
  std::vector<Formula> all_formulas() const;
  /// The times in `range` at which the dynamics switch.
  std::vector<double> switch_times(Interval range) const;
  /// Times that close in on each brief, smooth pulse in `range`, which a long step could miss.
  std::vector<double> pulse_times(Interval range) const;
  bool is_constant_during(Interval range) const;
  /// The time after which nothing depends on time, if there is one.
  std::optional<double> settling_time() const;

  bool is_closed() const { return exit_names.empty(); }
  bool wants_limit() const { return problem.output_times.back() == infinity; }
  /// The first output time after 0.
  double first_time() const;
  double last_finite_time() const;
  /// The end of the times that matter: a period, or else the last finite output time.
  double horizon() const { return problem.period.value_or(last_finite_time()); }
  /// The number of the exit that a wall leads to, if it absorbs.
  std::optional<unsigned> exit_of(int wall) const;

  const FokkerPlanckProblem &problem;
  unsigned dim;
  Box domain; ///< At time 0.
  std::array<bool, 3> periodic{};
  std::vector<std::string> exit_names;
  std::vector<int> absorbing_walls;

  bool has_diffusion = true;
  bool depends_on_time = false;
  bool diffusion_may_jump = false;
  bool potential_has_roots = false;
  bool has_free_energy = false;
  /// Whether exp(-f / σ) is in detailed balance.
  bool is_gradient_flow = false;

  /// v in J = v ρ - D ∇ρ, which is the drift less the divergence of D.
  Sampler velocity;
  Sampler force; ///< The same without the potential's part.
  Sampler diffusion;
  Sampler potential;
  Sampler averages;

private:
  std::vector<Formula> time_dependent_parts;
  std::vector<double> pulses; ///< Up to the horizon.
  void require_well_posed_limit() const;
};

} // namespace rhoflow::conforming
