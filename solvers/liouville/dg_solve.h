#pragma once

#include "solvers/liouville/dg_design.h"

namespace rhoflow {

class Journal;

/// Above this negative mass, a mesh no longer resolves the density.
inline constexpr double max_resolved_negative_mass = 0.02;

struct DgSolution {
  Trajectory trajectory;
  std::shared_ptr<const DgSpace> space;
  /// At each output time. It is tiny while the mesh resolves the density, and then of order 0.1.
  std::vector<double> negative_mass = {};
  /// With a temperature, at each output time: the mass beside the walls, then its part in each
  /// average. The survey cannot tell how far the noise and the field together take the units.
  std::vector<Vector> beside_walls = {};
  /// At the first frame times, for as long as they are resolved and fit in a modest memory.
  std::vector<std::vector<double>> densities = {};

  template <class Archive>
  void serialize(Archive &archive) {
    archive(trajectory, negative_mass, beside_walls, densities);
  }
};

/// Solves MF (11) at one resolution up to the `n_times`th output time, and calls `after_step(time)`
/// on the way. It fails once the negative mass passes `max_negative_mass`.
DgSolution solve_dg(const DgDesign &design, const DgResolution &resolution,
                    std::shared_ptr<const Modes> modes, double max_negative_mass,
                    std::size_t n_times, const std::function<void(double)> &after_step,
                    Journal *journal = nullptr);

} // namespace rhoflow
