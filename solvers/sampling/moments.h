#pragma once

#include "solvers/sampling/landscape.h"

#include <map>

namespace rhoflow {

/// The lowest moment of a function that is known to be infinite.
enum class Divergence { none, variance, mean };

/// Follows |g|^p exp(-energy) out along each variable, to infinity and into walls and poles, with
/// the other variables where the energy is least. The integral diverges if the mass in each octave
/// of the distance does not fall. What lies along no such path, or beyond the budget, is missed.
class MomentAnalysis {
public:
  /// `starts` and `spread` are as for `Basin`. It refers to `separation` and `starts`.
  MomentAnalysis(const Separation &separation, const Columns &starts, double spread);

  Divergence divergence_of(const Formula &function);

private:
  struct Part {
    Marginal law;
    Basin basin;
    Slope slope;
    Evaluator energy;
  };
  struct Path {
    Columns points;
    std::vector<double> rise;       ///< Of the energy over its least value.
    std::vector<double> log_volume; ///< In which the energy is about that, for one octave.
  };

  const Part &part_numbered(unsigned number);
  const Path &path_to(unsigned number, unsigned axis, double end, double direction);
  static bool diverges(const Path &path, const std::vector<double> &log_size, double power);

  const Separation &separation;
  const Columns &starts;
  double spread;
  double work = 0;
  Point ordinary; ///< A point at which nothing vanishes by symmetry.
  std::map<unsigned, Part> parts;
  std::map<std::tuple<unsigned, unsigned, double, double>, Path> paths;
};

} // namespace rhoflow
