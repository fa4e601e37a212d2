#pragma once

#include "solvers/problem/results.h"
#include "solvers/studies/convergence_plan.h"
#include "solvers/studies/density_sample.h"

namespace rhoflow {

/// All that a convergence study keeps of one run, as a plain value.
struct Measurement {
  /// The finer run's density against an earlier run's, at one time.
  struct Distance {
    std::size_t run;
    double time;
    DensityNorms norms;
  };

  /// A sampler's are its last, at time `inf`.
  std::vector<Estimate> estimates = {};
  Resolution resolution = {};
  double seconds = 0;
  std::vector<DensitySample> densities = {}; ///< At up to four times.
  std::vector<Distance> distances = {};
  std::optional<std::string> failure = {};
};

struct MeasurementTask {
  ConvergencePlan::Measured measured;
  bool keeps_densities;
  std::span<const Measurement> earlier = {}; ///< The runs whose densities to compare with.
};

/// Writes no files.
Measurement measure(const ParameterFile &file, const MeasurementTask &task, Observer &study);

} // namespace rhoflow
