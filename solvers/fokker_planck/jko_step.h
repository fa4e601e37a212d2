#pragma once

#include "solvers/fokker_planck/generator.h"

namespace rhoflow::conforming {

/// Masses on the sites of a mesh of linear elements, which move by LI (16): each step minimises
/// distance² / 2 + length · free energy.
class JkoFlow {
public:
  virtual ~JkoFlow() = default;

  /// A step of this length, in the potential at `time`.
  void step(double length, double time);
  /// Σ m (f + σ log(m / volume)) over the sites.
  double free_energy() const;
  double least_density() const { return (masses / volumes).minCoeff(); }
  /// The density at the nodes of the space.
  virtual Vector density() const = 0;

protected:
  using Array = Eigen::ArrayXd;

  /// Keeps logarithms finite.
  static constexpr double least_mass = 1e-40;

  explicit JkoFlow(const Level &level);
  void set_start(Columns sites, Array site_volumes, const Array &start);
  /// Replaces the masses by the minimiser. `reach` is σ times the step's length.
  virtual void minimize(double reach) = 0;
  /// Whether Newton's method may end after an update of this size, in a step that moves this mass.
  bool has_converged(double update, double moved) const;

  const Level &level;
  double temperature;
  double now = 0;
  Array volumes;
  Array masses;
  Array offsets; ///< The chemical potential over σ is these plus the logarithm of the masses.

private:
  Columns positions;

  void sample_potential();
};

/// On a line or a circle, with a density that is constant on each cell, and the Wasserstein
/// distance between such densities.
std::unique_ptr<JkoFlow> wasserstein_flow(const Level &level, const Vector &nodal_masses);
/// In any dimension, with masses on the nodes, and that distance linearised halfway along the step.
std::unique_ptr<JkoFlow> linearized_flow(const Level &level, const Vector &nodal_masses);

} // namespace rhoflow::conforming
