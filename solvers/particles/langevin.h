#pragma once

#include "solvers/particles/density_sampler.h"
#include "solvers/particles/region.h"

namespace rhoflow {

/// A problem's stochastic differential equation, dX = b dt + L dB with L L^T = 2 D, made ready for
/// Euler-Maruyama steps. It refers to the problem.
struct Langevin {
  explicit Langevin(const FokkerPlanckProblem &problem);

  unsigned dimension() const { return problem.dimension(); }
  bool depends_on_time() const;
  /// The times in `range` at which a coefficient or a wall switches, in increasing order.
  std::vector<double> switch_times(Interval range) const;
  /// Roughly the work for one step of one path, counted in additions.
  double cost() const;

  const FokkerPlanckProblem &problem;
  std::unique_ptr<Region> region;
  std::vector<Formula> drift;
  std::vector<Formula> noise;       ///< L, by rows.
  std::vector<unsigned> noisy_axes; ///< The columns of L that are not zero.
  /// The entries of D that vary, if there are walls to need them.
  std::vector<unsigned> varying_diffusion;
  /// From x, t, the step, its root and a normal number for each noisy axis, to the next x and the
  /// varying entries of D.
  Evaluator step;
};

/// Draws `n` points inside `region`, from the part of the sampler's density that lies there.
Columns draw_inside(const DensitySampler &sampler, const Region &region, RandomStream random,
                    std::size_t n);

Point point_at(const Columns &points, std::size_t index);

/// The columns, then `time`: the arguments of the problem's formulas.
std::vector<Argument> arguments_at(const Columns &points, double time);

/// Paths that take their steps together.
class Paths {
public:
  Paths(const Langevin &langevin, Columns start);

  std::size_t size() const { return weight.size(); }
  double total_weight() const;
  /// `normals` holds `size()` numbers for each noisy axis.
  void step(double time, double length, const double *normals);
  /// Lets walls that move act from where they are at `time`, as after a jump.
  void meet_walls(double time);
  /// Keeps these paths, in this order. A path may be listed more than once.
  void keep(std::span<const std::size_t> indices);

  Columns position;
  std::vector<double> weight;   ///< The chance of not having been absorbed.
  std::vector<double> absorbed; ///< The weight that each exit has taken so far.

private:
  const Langevin *langevin;
  Columns next;
  Columns diffusion_values;
  std::vector<Argument> arguments;
  std::vector<Argument> diffusion;
  std::vector<double *> results;
};

} // namespace rhoflow
