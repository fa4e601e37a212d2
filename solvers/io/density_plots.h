#pragma once

#include "solvers/io/density_bins.h"
#include "solvers/io/time_picker.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// What the plots need to know of a problem.
struct Scene {
  std::vector<std::string> variables;
  std::vector<double> output_times;
  /// In the variables and then t. Their kinks and jumps are drawn as interfaces.
  std::vector<Formula> dynamics = {};
  /// A density of units, which gathers on thin ridges: its colours are logarithmic.
  bool is_phase_space = false;
};

/// Densities and their marginals at a few times, with interfaces and the particles' histograms.
class DensityPlots {
public:
  explicit DensityPlots(Scene any_scene)
      : scene(std::move(any_scene)), picker(scene.output_times, 4) {}

  /// Looks at the series "solution", and then at "particles" for the same times.
  void add(std::string_view series, const Frame &frame);
  /// The histograms are scaled to the mass that the `particles` report.
  std::vector<Plot> plots(const Results &particles) const;

private:
  struct Moment {
    double time;
    DensityBins density;
    Columns histograms = {}; ///< For each axis, from `weights_in_bins`.
    Columns some_particles = {};
  };

  Plot curves(unsigned axis, const Results &particles) const;
  Plot heat_map(const Moment &moment, unsigned first, unsigned second) const;

  Scene scene;
  TimePicker picker;
  std::vector<Moment> moments;
};

} // namespace rhoflow
