#pragma once

#include "solvers/fokker_planck/resolvent.h"
#include "solvers/fokker_planck/small_dense.h"

namespace rhoflow::conforming {

/// Adaptive Radau IIA steps for dynamics, or a mesh, that change with time. The stages are solved
/// by sweeps, each of which conserves mass and needs only real factorisations.
class RadauStepper {
public:
  /// Receives each stage of each step, with its quadrature weight in time.
  using StageVisitor = std::function<void(const Generator &, const Vector &u, double weight)>;

  /// Errors that diffusion smooths away within `smoothing_time` of a span's start do not count.
  RadauStepper(const Level &level, double smoothing_time);

  /// Advances the masses across a span of time within which the dynamics are smooth.
  void advance(Vector &masses, Interval span, const StageVisitor &visit);
  /// Forgets the step size, so that equal spans from equal states take equal steps.
  void restart() { step = 0; }

private:
  using Generators = std::vector<std::shared_ptr<const Generator>>;

  const Level &level;
  double smoothing_time;
  RadauTableau tableau;
  double step = 0;
  /// The factors may stem from an earlier step of the same size.
  Generators factored;
  std::vector<std::unique_ptr<Resolvent>> resolvents;
  double factored_step = 0;

  void factor(const Generators &generators, double size);
  /// Improves the masses at the stages. False if the sweeps do not converge.
  bool solve_stages(const Generators &generators, const Vector &start, double size,
                    Eigen::MatrixXd &stages) const;
  /// The size of the step's highest term in time, over the size allowed.
  double error_ratio(const Generator &generator, const Vector &start, const Eigen::MatrixXd &stages,
                     const Resolvent *filter) const;
  /// The collocation polynomial's values at the stages of a following step `ratio` times as long.
  Eigen::MatrixXd extrapolate(const Vector &start, const Eigen::MatrixXd &stages,
                              double ratio) const;
};

} // namespace rhoflow::conforming
