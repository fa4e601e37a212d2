#pragma once

#include "solvers/fokker_planck/jko_step.h"
#include "solvers/fokker_planck/measured_scheme.h"
#include "solvers/fokker_planck/subdivision.h"

namespace rhoflow::conforming {

struct JkoSettings {
  unsigned n_parts;    ///< Of each cell, along each axis.
  std::size_t n_steps; ///< In each stretch of time, unless the length is given.
  std::optional<double> length;
  double tolerance;
};

/// The plain scheme on one mesh, with one sequence of steps.
class JkoRun {
public:
  JkoRun(const Model &model, const Task &task, const Mesh &coarse, const JkoSettings &settings,
         Budget &budget, Observer &observer);

  Subdivision cells;
  Trial trial;
  std::size_t n_steps = 0;
  double longest_step = 0;
  double least_density = infinity;
  double largest_rise = 0;                        ///< Of the free energy, in one step.
  std::vector<std::vector<double>> free_energies; ///< (time, value), from the start on.

private:
  void integrate(const Task &task, const JkoSettings &settings, Observer &observer);
  void record(const Generator &generator, const JkoFlow &flow, double time);
};

} // namespace rhoflow::conforming
